package gateway

import (
	"github.com/prometheus/client_golang/prometheus"

	"graft/internal/registry"
	"graft/internal/stage"
)

// Collector returns the gateway's metrics, which are read at each scrape.
func (g *Gateway) Collector() prometheus.Collector { return collector{g} }

type collector struct{ *Gateway }

// Describe implements prometheus.Collector. Which metrics there are depends on the configuration, so it names none.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(to chan<- prometheus.Metric) {
	s, p := scrape(to), c.plan.Load()
	s.requests(c.observer.metrics.all())
	s.servers(p)
	s.migrations(p)
	s.access(&c.keepers, &p.access)
	if stats, ok := c.registered.stats(); ok {
		s.registry(&stats)
	}

	c.server.mu.Lock()
	open := len(c.server.conns)
	c.server.mu.Unlock()
	s.gauge("client_connections", "Open connections from clients.")(float64(open))
	s.gauge("client_connections_limit", "Connections from clients past which more are turned away.")(float64(c.server.limit))
	lines, _ := c.observer.access.Dropped()
	s.counter("access_log_dropped_lines_total", "Lines that the access log was too slow for, or failed to take.")(float64(lines))
	spans, _ := c.observer.spans.Dropped()
	s.counter("trace_dropped_spans_total", "Spans that the collector was too slow for, or failed to take.")(float64(spans))
}

// scrape takes the metrics of one request for them.
type scrape chan<- prometheus.Metric

// family adds a value to a metric, with the values of its labels.
type family func(value float64, labels ...string)

func (s scrape) family(kind prometheus.ValueType, name, help string, labels []string) family {
	desc := prometheus.NewDesc("graft_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		// The only error is a label that is not UTF-8, which must not cost the other metrics.
		if m, err := prometheus.NewConstMetric(desc, kind, value, labels...); err == nil {
			s <- m
		}
	}
}

func (s scrape) counter(name, help string, labels ...string) family {
	return s.family(prometheus.CounterValue, name, help, labels)
}

func (s scrape) gauge(name, help string, labels ...string) family {
	return s.family(prometheus.GaugeValue, name, help, labels)
}

func (s scrape) requests(all map[labels]*series) {
	requests := s.counter("requests_total", "Requests that have ended.", "upstream", "migration", "side", "status")
	failures := s.counter("upstream_failures_total", "Calls for clients that got no answer.", "upstream", "fault")
	duration := prometheus.NewDesc("graft_request_duration_seconds",
		"Time from a request's first byte to the last of its answer, tunnels apart.", []string{"upstream", "migration", "side"}, nil)
	for l, counts := range all {
		for fault := range counts.failures {
			if n := counts.failures[fault].Load(); n > 0 {
				failures(float64(n), l.upstream, append(faults[:], "other")[fault])
			}
		}
		var timed [len(bounds) + 1]uint64
		for class, name := range classes {
			var total uint64
			for bucket := range timed {
				total += counts.requests[class][bucket].Load()
				if class != tunnels {
					timed[bucket] += total
				}
			}
			if total > 0 {
				requests(float64(total), l.upstream, l.migration, l.side, name)
			}
		}
		buckets := make(map[float64]uint64, len(bounds))
		for i, bound := range bounds {
			buckets[bound.Seconds()] = timed[i]
		}
		count, sum := timed[len(bounds)], float64(counts.micros.Load())/1e6
		if m, err := prometheus.NewConstHistogram(duration, count, sum, buckets, l.upstream, l.migration, l.side); err == nil && count > 0 {
			s <- m
		}
	}
}

// servers leaves out registered servers, whose number no configuration bounds.
func (s scrape) servers(p *plan) {
	var (
		up       = s.gauge("server_up", "1 unless the server is being passed over as unhealthy.", "upstream", "server")
		open     = s.gauge("server_connections", "Open connections to the server, for clients' requests.", "upstream", "server")
		idle     = s.gauge("server_idle_connections", "Those of them that are not in use.", "upstream", "server")
		inFlight = s.gauge("server_requests_in_flight", "Clients' requests that the server has now.", "upstream", "server")
	)
	for i, u := range p.Upstreams {
		if u.Registered != "" {
			continue
		}
		for _, server := range p.upstreams[i].Stats() {
			up(oneIf(server.Up), u.Name, server.Address)
			open(float64(server.Open), u.Name, server.Address)
			idle(float64(server.Idle), u.Name, server.Address)
			inFlight(float64(server.InFlight), u.Name, server.Address)
		}
	}
}

func (s scrape) migrations(p *plan) {
	const name = "migration"
	var (
		at         = s.gauge("migration_stage", "1 for the stage that a migration is at.", name, "stage")
		share      = s.gauge("migration_share_ratio", "The part of the callers that Go answers.", name)
		held       = s.gauge("migration_held", "1 if a rollback holds the migration.", name)
		since      = s.gauge("migration_stage_start_time_seconds", "When the stage began, in Unix time.", name)
		eligible   = s.counter("migration_eligible_total", "Calls at this stage that could be compared.", name)
		compared   = s.counter("migration_compared_total", "Calls at this stage whose answers were compared.", name)
		mismatched = s.counter("migration_mismatched_total", "Calls at this stage whose answers differed.", name)
		skipped    = s.counter("migration_skipped_total", "Eligible calls at this stage that were not compared.", name, "reason")
		fallbacks  = s.counter("migration_fallbacks_total", "Calls at this stage that legacy got because Go failed them.", name)
	)
	for _, m := range p.migrations {
		period := m.Period()
		for _, kind := range []string{"legacy", "shadow", "share", "done"} {
			at(oneIf(kind == period.Stage.String() || kind == "share" && period.Stage >= 0 && period.Stage < stage.Done), m.Name(), kind)
		}
		share(float64(min(max(period.Stage, 0), stage.Buckets))/stage.Buckets, m.Name())
		held(oneIf(period.Held), m.Name())
		since(float64(period.Since.UnixMilli())/1000, m.Name())
		e, _ := period.Evidence()
		eligible(float64(e.Eligible), m.Name())
		compared(float64(e.Compared), m.Name())
		mismatched(float64(e.Mismatched), m.Name())
		fallbacks(float64(e.Fallbacks), m.Name())
		for reason, n := range e.Skipped {
			skipped(float64(n), m.Name(), string(reason))
		}
	}
}

func (s scrape) registry(stats *registry.Stats) {
	s.gauge("registry_connected", "1 while NATS is connected.")(oneIf(stats.Connected))
	s.gauge("registry_routes", "Registered routes, refused ones included.")(float64(stats.Routes))
	s.gauge("registry_endpoints", "Registered endpoints, once for each of their routes.")(float64(stats.Endpoints))
	messages := s.counter("registry_messages_total", "Messages from NATS.", "kind")
	messages(float64(stats.Registers), "register")
	messages(float64(stats.Unregisters), "unregister")
	messages(float64(stats.Malformed), "malformed")
	s.counter("registry_refused_total", "Registrations that asked for protection that graft does not give.")(float64(stats.Refused))
	s.counter("registry_dropped_total", "URIs for which there was no room.")(float64(stats.Dropped))
	s.counter("registry_pruned_total", "Endpoints that expired, or failed in TLS.")(float64(stats.Pruned))
}

func oneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
