# For the function alone. The tutorial fills in each ${...}.
listen: ${listen}
admin: 127.0.0.1:0

migrations:
  erasure:
    auto: true
    steps: [shadow, 100%]
    # Loose, so that a hundred calls of each function are evidence enough.
    guard: {mismatches: 5%, errors: 5%, slow: 5s, dwell: 1s}
