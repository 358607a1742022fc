# yaml-language-server: $schema=graft.schema.json
#
# `graft check` validates this file, `graft serve` runs it, and SIGHUP reloads it. Paths are relative to it.
# A setting that is commented out works once its "# " is removed.

# Where clients connect. :8080 is every interface.
listen: 127.0.0.1:8080
# The dashboard, /health and /metrics. Keep it private.
admin: 127.0.0.1:8081
# Stages, evidence and the admin token.
data: graft-data
# log: {access: stdout}

# Your two services. Each is a list of servers: http://HOST:PORT, https://HOST:PORT or unix:PATH.
upstreams:
  legacy: [http://127.0.0.1:5000]
  go: [http://127.0.0.1:6000]

# The longest path wins. Reads move with a route's migration. A write moves only if `methods` lists it.
routes:
  - {path: /, to: legacy, migration: all}
  # - {path: /admin, to: legacy}
  # - {path: /orders, methods: [GET, POST], to: legacy, migration: all}

# A migration starts in shadow: legacy answers everyone, and Go's answers are only compared.
# Then use `graft status`, `graft diffs all`, `graft move all 5%` and `graft rollback all`.
migrations:
  all:
    to: go
    # What keeps a caller on one side: ip, header:NAME, cookie:NAME or query:NAME.
    key: ip
    # The share of reads that also goes to the other side.
    sample: 100%
    # Promote through 5%, 25% and 100% on evidence. Wrong answers roll it back either way.
    # auto: true
    # Differences that do not matter.
    # compare: [{path: $.request_id, as: uuid}, {header: ETag, as: ignored}]

# What to keep out of stored samples, beside credentials and cookies.
# redact: [{path: $..card}]
