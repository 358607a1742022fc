listen: 127.0.0.1:0
admin: 127.0.0.1:0
data: data
upstreams: {legacy: $LEGACY, go: $GO}
auth:
  users: {sign: {algorithm: EdDSA}, issuer: "https://shop.example.com", forward: {sub: X-User}}
routes:
  - {path: "/prices/{id}", to: legacy, migration: prices}
  - {path: /login, to: legacy, login: {user: "json:name", failures: 2}}
  - {path: /me, to: legacy, auth: users}
  - {path: /logout, to: legacy, auth: users, logout: true}
  - {path: /search, to: legacy, limit: {rate: 1/h}}
migrations:
  prices: {to: go, key: header:X-User-Id}
  totals: {compare: [{path: $.total, as: number, within: 0.01}]}
  carts: {}
