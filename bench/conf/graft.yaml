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

{{with .Tokens -}}
auth:
  users: {key_file: {{.Key}}, issuer: "https://id.example.com", audience: shop, forward: {sub: X-User}}

{{end -}}
routes:
  - {path: /, to: origin{{if .Tokens}}, auth: users, require: {scope: "orders:read"}{{end}}}
