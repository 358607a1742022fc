listen: {{.Listen}}
admin: {{.Admin}}
data: data

upstreams:
  origin: [http://{{.Origin.Legacy}}]
  port: [http://{{.Origin.Go}}]

routes:
  - {path: /, to: origin}
  - {path: /json, to: origin, migration: json}

migrations:
  json: {to: port, start: shadow, sample: 100%}
