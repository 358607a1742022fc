listen: {{.Listen}}
admin: {{.Admin}}
data: data

nats:
  servers: [nats://{{.NATS}}]
