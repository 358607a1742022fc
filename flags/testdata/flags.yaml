flags:
  dark_mode: on
  old_search: off
  new_checkout: 25%
  greeting:
    variables:
      text: hello world
      limit: 10
      ratio: 0.5
      bold: false
      layout: {columns: 2, tags: [a, b]}
    rules:
      - name: staff
        when:
          email: {contains: "@shop.example"}
        variables: {text: hello colleague, limit: 1000}
      - name: nordic-adults
        when:
          country: [NO, SE, DK]
          age: {ge: 18}
        variables: {text: hei, ratio: 1}
      - name: testers
        users: [ann, 1007]
    default: off
