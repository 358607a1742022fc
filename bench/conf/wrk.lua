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
{{- with .Tokens}}

local tokens = assert(io.open("{{.File}}"))
local function bearing(token)
  return "GET " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.headers.Host ..
    (token and "\r\nAuthorization: Bearer " .. token or "") .. "\r\n\r\n"
end
{{- if .Once}}

-- Each run begins where the last one ended.
local mark = io.open("{{$.Dir}}/used")
local used = mark and mark:read("*n") or 0
tokens:seek("set", used * (#tokens:read() + 1))

function request()
  return bearing(tokens:read())
end
{{- else}}

-- A contender that is sent no tokens has the hook too, so that its load is paced alike.
local requests, turn = {}, 0

function request()
  turn = turn % {{.Count}} + 1
  requests[turn] = requests[turn] or bearing({{$.Carries}} and tokens:read())
  return requests[turn]
end
{{- end}}
{{- end}}

function done(summary, latency)
{{- if and .Tokens .Tokens.Once}}
  -- The margin is for the requests that were sent and not answered.
  mark = assert(io.open("{{.Dir}}/used", "w"))
  mark:write(used + summary.requests + 200)
  mark:close()
{{- end}}
  local e = summary.errors
  io.write(string.format('\n{"requests": %d, "micros": %d, "p99_micros": %d, "failed": %d}\n',
    summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
