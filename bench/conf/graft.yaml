{{if .TLS -}}
listen:
  - address: {{.Listen}}
    tls: {cert: {{.TLS.Cert}}, key: {{.TLS.Key}}}
{{- else -}}
listen: {{.Listen}}
{{- end}}
admin: {{.Admin}}
data: data
{{- if .AccessLog}}
log: {access: {{.AccessLog}}}
{{- end}}

upstreams:
  origin: [http://{{.Origin.Legacy}}]
{{- if .Migrates}}
  port: [http://{{.Origin.Go}}]

migrations:
  json: {to: port, key: "claim:sub", start: 25%, sample: 10%}
{{- end}}

{{with .Tokens -}}
auth:
  users: {key_file: {{.Key}}, issuer: "https://id.example.com", audience: shop, forward: {sub: X-User}}

{{end -}}
routes:
  - {path: /, to: origin{{if .Tokens}}, auth: users, require: {scope: "orders:read"}{{end}}}
{{- if .Migrates}}
  - {path: /json, to: origin, migration: json, auth: users, require: {scope: "orders:read"}}
{{- end}}
