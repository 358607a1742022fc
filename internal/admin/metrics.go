package admin

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes bounds the work that callers with no token can cause at once.
const maxScrapes = 8

// processMetrics count what signals have asked for.
type processMetrics struct {
	reloads        *prometheus.CounterVec
	reloadFailing  prometheus.Gauge
	failedUpgrades prometheus.Counter
}

func (s *Server) metrics() http.Handler {
	s.process = processMetrics{
		prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "graft_reloads_total", Help: "Reloads of the configuration.",
		}, []string{"outcome"}),
		prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "graft_reload_failing", Help: "1 if the last reload failed, so that the file is not what is serving.",
		}),
		prometheus.NewCounter(prometheus.CounterOpts{
			Name: "graft_failed_upgrades_total", Help: "Upgrades whose new process did not start.",
		}),
	}
	s.process.reloads.WithLabelValues("ok")
	s.process.reloads.WithLabelValues("failed")
	draining := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "graft_draining", Help: "1 once a stop has begun."}, func() float64 {
		return oneIf(s.draining.Load())
	})
	datafile := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "graft_datafile_failing", Help: "1 while the flags' datafile is bad or cannot be reached.",
	}, func() float64 {
		_, err := s.gateway.Flags()
		return oneIf(err != nil)
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.gateway.Collector(), s.process.reloads, s.process.reloadFailing, s.process.failedUpgrades, draining, datafile,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor takes about a megabyte, to save a few kilobytes.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes, DisableCompression: true,
	})
}

func oneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// CountReload counts a reload by its outcome.
func (s *Server) CountReload(err error) {
	outcome, failing := "ok", 0.0
	if err != nil {
		outcome, failing = "failed", 1
	}
	s.process.reloads.WithLabelValues(outcome).Inc()
	s.process.reloadFailing.Set(failing)
}

// CountFailedUpgrade counts an upgrade that left this process serving.
func (s *Server) CountFailedUpgrade() { s.process.failedUpgrades.Inc() }
