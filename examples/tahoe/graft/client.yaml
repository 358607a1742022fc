# In front of a Tahoe client's web port. The tutorial fills in each ${...}.
listen: {address: "${listen}", tls: {cert: "${cert}", key: "${cert}"}}
admin: 127.0.0.1:0
log: {access: access.log}

upstreams:
  python: {servers: ["https://${python}"], tls: {ca: "${cert}"}}
  go: {servers: ["https://${go}"], tls: {ca: "${cert}"}}

routes:
  - {path: /, to: python}
  - {path: "/uri/{cap}", to: python, migration: files}
  # These do not move, and are here for their {cap}.
  - {path: "/file/{cap}", to: python}
  - {path: "/named/{cap}", to: python}
  # Only the tutorial uses this host, to get mismatches whose samples it can search.
  - {host: mismatch.test, path: "/uri/{cap}", to: python, migration: mismatch}

migrations:
  files:
    to: go
    start: ${start}
    key: segment:cap
    declines: 501
    timeout: 2m
    guard: {slow: 10s}
    compare: [{path: $, as: ignored, when: {status: 410}}] # each side has its own words for a file that is gone
  mismatch: {to: go}

redact:
  - {segment: cap}
  - {query: uri}
  - {path: $} # Bodies are users' files, or hold further capabilities.
