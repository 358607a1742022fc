listen: {{.Listen}}
admin: {{.Admin}}
data: data

upstreams:
  origin: [http://{{.Origin.Legacy}}]

routes:
  - {path: /, to: origin}
