flags:
  greeting:
    variables: {text: hello world, limit: 10, ratio: 0.5, loud: false, sizes: [1, 2]}
    rules:
      - name: adults
        when: {country: NO, age: {ge: 18}}
        variables: {text: hei på deg, loud: true}
  staff:
    rules:
      - when: {staff: true}
      - users: [ann]
