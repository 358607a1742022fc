# In front of one storage node, with that node's key, which its clients have pinned. The tutorial fills in each ${...}.
listen: {address: "${listen}", tls: {cert: "${cert}", key: "${cert}"}}
admin: 127.0.0.1:0
log: {access: access.log}

upstreams:
  python: {servers: ["https://${python}"], tls: {pin: "${cert}"}}
  go: {servers: ["https://${go}"], tls: {pin: "${cert}"}}

routes:
  - {path: /, to: python}
  - {path: "/storage/v1/immutable/{index}", to: python, migration: shares}

migrations:
  shares:
    to: go
    start: ${start}
    key: segment:index
    declines: 501
    timeout: 2m
    guard: {slow: 10s}
