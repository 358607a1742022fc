-- Only `done` is defined: any other hook would slow wrk, which shares a core with the origin.
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\n{"requests": %d, "micros": %d, "p99_micros": %d, "failed": %d}\n',
    summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
