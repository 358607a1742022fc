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

routes:
  - {path: /, to: origin}
