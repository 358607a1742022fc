flags:
  greeting:
    variables: {text: hello world}
    rules:
      - name: norwegian-adults
        when: {country: NO, age: {ge: 18}}
        variables: {text: hei verden}
