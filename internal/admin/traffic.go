package admin

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"graft/internal/route"
	"graft/internal/stage"
	"graft/internal/store"
)

// RoutesPath is where the API has Routes.
const RoutesPath = "/api/routes"

// Routes is the endpoints that this gateway has seen, the busiest first.
type Routes struct {
	Since    time.Time `json:"since,omitzero"`
	Requests int64     `json:"requests"`
	// Sampled means that some counts are estimates.
	Sampled   bool            `json:"sampled"`
	Endpoints []RouteEndpoint `json:"endpoints"`
}

// RouteEndpoint is the traffic of one method and path.
type RouteEndpoint struct {
	Method string `json:"method"`
	Host   string `json:"host,omitempty"`
	Path   string `json:"path"`
	// Side is who serves it now: legacy, go, both, or none if no route takes it.
	Side      string       `json:"side"`
	Upstream  string       `json:"upstream,omitempty"`
	Migration string       `json:"migration,omitempty"`
	Stage     *stage.Stage `json:"stage,omitempty"`
	Flag      string       `json:"flag,omitempty"`

	Requests int64   `json:"requests"`
	Seconds  float64 `json:"seconds"`
	// RequestShare and TimeShare are of all endpoints, from 0 to 1.
	RequestShare float64 `json:"request_share"`
	TimeShare    float64 `json:"time_share"`
	// ByGo is how many of the requests Go was given.
	ByGo       int64     `json:"by_go"`
	Sampled    bool      `json:"sampled"`
	Last       time.Time `json:"last"`
	LegacyLast time.Time `json:"legacy_last,omitzero"`
}

func (s *Server) clearTraffic(*http.Request) (any, error) {
	return struct{}{}, s.gateway.Traffic().Clear()
}

func (s *Server) traffic(*http.Request) (any, error) {
	flows, err := s.gateway.Traffic().Flows()
	if err != nil {
		return nil, err
	}
	// An upstream stays Go's once its migration has been removed.
	ports, requests := map[string]bool{}, map[string]int64{}
	c, _ := s.gateway.Migrations()
	for _, m := range c.Migrations {
		if m.To != nil {
			ports[m.To.Name] = true
		}
	}
	for _, f := range flows {
		if requests[f.Endpoint] += f.Requests; f.Side == stage.GoSide.String() {
			ports[f.Upstream] = true
		}
	}
	var all store.Flow
	names, sides := route.Refold(requests), map[string]*[2]store.Flow{}
	for i := range flows {
		f, name := &flows[i], names[flows[i].Endpoint]
		if sides[name] == nil {
			sides[name] = new([2]store.Flow)
		}
		side := stage.LegacySide
		if f.Side == stage.GoSide.String() || f.Side == "" && ports[f.Upstream] {
			side = stage.GoSide
		}
		sides[name][side].Add(f)
		all.Add(f)
	}
	report := Routes{Since: all.First, Requests: all.Requests, Sampled: all.Sampled, Endpoints: []RouteEndpoint{}}
	for name, both := range sides {
		sum := both[stage.LegacySide]
		sum.Add(&both[stage.GoSide])
		e := RouteEndpoint{
			Requests: sum.Requests, Seconds: float64(sum.Micros) / 1e6, ByGo: both[stage.GoSide].Requests, Sampled: sum.Sampled,
			RequestShare: float64(sum.Requests) / float64(max(1, all.Requests)), TimeShare: float64(sum.Micros) / float64(max(1, all.Micros)),
			Last: sum.Last, LegacyLast: both[stage.LegacySide].Last,
		}
		if e.Method, e.Host, e.Path = route.SplitName(name); e.Path == "" {
			e.Path, e.Side = name, sideOf(sum.Requests > e.ByGo, e.ByGo > 0)
		} else {
			s.place(&e, ports)
		}
		report.Endpoints = append(report.Endpoints, e)
	}
	slices.SortFunc(report.Endpoints, func(a, b RouteEndpoint) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	return report, nil
}

// place says who serves an endpoint now.
func (s *Server) place(e *RouteEndpoint, ports map[string]bool) {
	c, migrations := s.gateway.Migrations()
	r := subject{config: c}.routeOf(e.Host, e.Method, e.Path)
	if r == nil {
		e.Side = sideOf(false, false)
		return
	}
	e.Upstream, e.Side = r.To.Name, sideOf(!ports[r.To.Name], ports[r.To.Name])
	if r.Migration == nil {
		return
	}
	period := migrations[r.Migration.Index].Period()
	at := period.Stage
	declined := r.Migration.Declines != 0 && !e.LegacyLast.Before(period.Since)
	moves := !r.Writes(e.Method) || r.Lists([]byte(e.Method))
	e.Migration, e.Stage, e.Flag = r.Migration.Name, &at, r.Migration.Flag
	e.Side = sideOf(!moves || at < stage.Buckets || declined || e.Flag != "" && at != stage.Done, moves && at > 0)
}

func sideOf(legacy, port bool) string {
	switch {
	case legacy && port:
		return "both"
	case legacy:
		return stage.LegacySide.String()
	case port:
		return stage.GoSide.String()
	}
	return "none"
}
