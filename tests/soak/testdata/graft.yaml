# A template of each replica's file. A reload brings the next generation, which has another route and new pools.
listen:
  - 127.0.0.1:{{.Plain}}
  - {address: "127.0.0.1:{{.TLS}}", tls: {cert: ../server.pem, key: ../server.pem}}
admin: 127.0.0.1:{{.Admin}}
data: disk/data
store: redis://127.0.0.1:{{port "redis"}}
nats: {servers: ["nats://127.0.0.1:{{port "nats"}}"]}
log: {access: disk/access.log}
events: {file: disk/events.jsonl}
request_id: X-Request-Id
timeouts: {idle: 10s}
auth:
  users: {secret_env: JWT_SECRET, audience: soak, forward: {sub: X-User}}

upstreams:
  legacy:
    servers: ["http://127.0.0.1:{{port "legacy-1"}}", "http://127.0.0.1:{{port "legacy-2"}}"]
    health: /health
    idle_timeout: "{{.Idle}}"
  go:
    servers: ["http://127.0.0.1:{{port "go-1"}}", "http://127.0.0.1:{{port "go-2"}}"]
    protocol: http2
    balance: least-connections
    idle_timeout: "{{.Idle}}"
  go-alone: ["http://127.0.0.1:{{port "go-alone"}}"]
  host: ["http://127.0.0.1:{{.Host}}"]

routes:
  - {path: /plain, to: legacy}
  - {path: /generation-{{.Generation}}, to: legacy}
  - {path: /private, to: legacy, auth: users, limit: {rate: 100000/s, key: "claim:sub"}}
  - {path: /logout, to: legacy, auth: users, logout: true}
  - {path: /login, to: legacy, login: {user: basic, failures: 1000, window: 5s}}
  - {path: /function, to: host}
  - {path: /shadowed, to: legacy, migration: shadowed}
  - {path: /held, methods: [GET, POST], to: legacy, migration: held}
  - {path: /orders, methods: [GET, POST], to: legacy, migration: orders, read_back: "/orders/{header:X-Id}"}
  - {path: /guarded, methods: [GET, POST], to: legacy, migration: guarded}

migrations:
{{- range .Migrations}}
  {{.Name}}:
    start: {{.Start}}
    key: header:X-Key
    {{- with .To}}
    to: {{.}}
    {{- end}}
    guard: {errors: 100%, slow: 1m} # which leaves mismatches, and a Go side that is down
    compare: [{header: X-Origin, as: ignored}, {path: $.side, as: ignored}]
{{- end}}
