listen: 127.0.0.1:8080
admin: 127.0.0.1:8081

upstreams:
  shop: http://127.0.0.1:5000
  port: http://127.0.0.1:6000

routes:
  - {path: /, to: shop}
  - {path: /price, to: shop, migration: prices}

migrations:
  prices: {to: port, key: "header:X-User", go_sample: 100%}
