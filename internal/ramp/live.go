package ramp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"graft/internal/ramp/result"
)

// maxMetrics bounds what is read from a gateway.
const maxMetrics = 64 << 20

// Gateway is a running `graft serve`.
type Gateway struct {
	// URL is that of its admin port.
	URL string
	// Migration narrows the traffic to the routes of one, on both sides.
	Migration string
}

// traffic is the gateway's requests so far: how many took up to each number of seconds, with all of them at infinity.
type traffic struct {
	at     time.Time
	within map[float64]float64
}

// Watch measures the gateway's traffic, from two readings of its open /metrics.
func (g Gateway) Watch(ctx context.Context, length time.Duration) (*result.Live, error) {
	before, err := g.read(ctx)
	if err != nil {
		return nil, fmt.Errorf("--gateway: %w", err)
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	after, err := g.read(ctx)
	if err != nil {
		return nil, fmt.Errorf("--gateway: %w", err)
	}
	for bound := range after.within {
		after.within[bound] -= before.within[bound]
	}
	total, seconds := after.within[math.Inf(1)], after.at.Sub(before.at).Seconds()
	if total < 0 {
		return nil, errors.New("--gateway: it restarted while it was being watched")
	}
	live := &result.Live{At: before.at, Seconds: rounded(seconds), Migration: g.Migration, Rate: ratio(total, seconds)}
	// Within its bucket the percentile is interpolated, as Prometheus does it.
	var lower, below float64
	for _, bound := range slices.Sorted(maps.Keys(after.within)) {
		if n := after.within[bound]; n >= 0.99*total && n > below {
			if !math.IsInf(bound, 1) {
				lower += (bound - lower) * (0.99*total - below) / (n - below)
			}
			live.P99Ms = rounded(1000 * lower)
			break
		}
		lower, below = bound, after.within[bound]
	}
	return live, nil
}

func (g Gateway) read(ctx context.Context) (traffic, error) {
	t := traffic{within: map[float64]float64{}}
	url := strings.TrimSuffix(strings.TrimSuffix(g.URL, "/"), "/metrics") + "/metrics"
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return t, err
	}
	client := &http.Client{
		Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return t, err
	}
	defer resp.Body.Close()
	t.at = time.Now()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(resp.Body, maxMetrics))
	if err != nil || families["graft_client_connections"] == nil {
		return t, fmt.Errorf("%s (%s) is not a gateway's metrics; give its admin address, such as 127.0.0.1:8081", req.URL.Redacted(), resp.Status)
	}
	chosen := func(m *dto.Metric) bool {
		return g.Migration == "" || slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool {
			return l.GetName() == "migration" && l.GetValue() == g.Migration
		})
	}
	if g.Migration != "" && !slices.ContainsFunc(families["graft_migration_held"].GetMetric(), chosen) {
		return t, fmt.Errorf("it has no migration %q", g.Migration)
	}
	for _, m := range families["graft_request_duration_seconds"].GetMetric() {
		for _, bucket := range m.GetHistogram().GetBucket() {
			if chosen(m) {
				t.within[bucket.GetUpperBound()] += float64(bucket.GetCumulativeCount()) + bucket.GetCumulativeCountFloat()
			}
		}
	}
	return t, nil
}
