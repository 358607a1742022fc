-- A hook that runs for each request slows wrk, which shares a core with the
-- origin, so there is one only where the requests must differ.
{{- if .ManyHosts}}

-- The stride is coprime to the number of picks, so it visits them all, far apart.
-- The pick is sent even when there is one host, so that wrk builds as many strings.
local form = "GET %s HTTP/1.1\r\nHost: {{.HostFormat}}\r\nX-Pick: %06d\r\n\r\n"
local pick = 0

function request()
  pick = (pick + 61803) % {{.Picks}}
  return string.format(form, wrk.path, pick % {{.Hosts}}, pick)
end
{{- end}}

function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\n{"requests": %d, "micros": %d, "p99_micros": %d, "failed": %d}\n',
    summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
