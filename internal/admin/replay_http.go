package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/gateway"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/upstream"
)

// maxRerun bounds one call, so that a group's all end before the admin port gives up on its answer.
const maxRerun = 30 * time.Second

// requestRerunner sends stored requests to the Go upstream, as the gateway sends its extra calls.
type requestRerunner struct {
	subject
	given    body.Supplied
	pool     *upstream.Pool
	comparer body.Comparer
}

func (m subject) newRequestRerunner(g *gateway.Gateway, given body.Supplied) (rerunner, error) {
	if m.settings.To == nil {
		return nil, &Error{http.StatusBadRequest, m.Name() + " has no `to`, the Go upstream, to send its samples to"}
	}
	for _, values := range [...]map[string]string{given.Headers, given.Values} {
		for name, value := range values {
			if name == "" || strings.ContainsFunc(name+value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7F }) {
				return nil, &Error{http.StatusBadRequest, fmt.Sprintf("what is supplied as %q has no name, or has a control character", name)}
			}
		}
	}
	settings := g.PoolSettings(m.settings.To)
	settings.Health, settings.KeepAlive = upstream.Health{}, false
	return &requestRerunner{subject: m, given: given, pool: upstream.NewPool(settings)}, nil
}

func (r *requestRerunner) close() { r.pool.Close() }

func (r *requestRerunner) rerun(ctx context.Context, stored []byte, slot migration.Slot, cause compare.Difference) (Rerun, error) {
	var s body.Sample
	if err := json.Unmarshal(stored, &s); err != nil {
		return Rerun{}, err
	}
	run := Rerun{Call: s.Method + " " + string(s.Target), Outcome: OutcomeSkipped}
	if r.writes(&s, slot.Endpoint) {
		run.Reason = "it is a write, which is never sent"
		return run, nil
	}
	if err := s.Repeatable(); err != nil {
		run.Reason = err.Error()
		return run, nil
	}
	p, missing := s.Pair(r.given)
	p.Schema, run.Missing = r.settings.Schema, missing
	err := r.send(ctx, p)
	if err != nil {
		run.Outcome, run.Reason = OutcomeFailed, err.Error()
		return run, nil
	}
	if p.Go.Head.Status == r.settings.Declines {
		run.Reason = "Go declines it, and so leaves it to legacy"
		return run, nil
	}
	run.Differences, err = r.comparer.Replay(&s, p, r.given, time.Since(slot.At), r.settings.Compiled, r.config.Redactor)
	switch {
	case err != nil:
		run.Reason = err.Error()
	case s.Hides(cause, r.settings.Compiled):
		run.Reason = "legacy's value was redacted or too large to keep"
	default:
		run.Outcome = OutcomeSame
	}
	return run, nil
}

// send puts Go's answer in p.
func (r *requestRerunner) send(ctx context.Context, p *body.Pair) error {
	var call upstream.Call
	var upload upstream.Upload
	request := p.Request
	if p.Mark != "" {
		request.Header = append(slices.Clip(request.Header), message.Field{Name: []byte(p.Mark), Value: body.MarkValue})
	}
	upload.ResetTo(p.RequestBody, nil)
	defer upload.Wait()
	defer call.Close()
	defer context.AfterFunc(ctx, call.Cancel)()
	options := &upstream.Options{Timeout: min(r.settings.Timeout, maxRerun), Total: true, Harmless: true, Twin: true}
	if failure := call.Do(r.pool, &request, &upload, options); failure != nil {
		return failure
	}
	p.Go.Reset(&call.Response)
	for {
		piece, err := call.Next()
		if errors.Is(err, io.EOF) {
			p.Go.SetTrailer(call.Trailer())
			return nil
		} else if err != nil {
			return err
		}
		p.Go.Write(piece)
	}
}

// writes reports whether a sample's request may have an effect under today's configuration, which need not be the one
// that it was taken under. A route's path is as the client sent it, so routes are found by the endpoint and by the
// sample's own route, and any of them can veto.
func (m subject) writes(s *body.Sample, endpoint string) bool {
	_, place, _ := strings.Cut(endpoint, " ")
	routes := slices.DeleteFunc(slices.Clone(m.config.Routes), func(r *config.Route) bool {
		return r.Migration != m.settings || r.Path.String() != s.Route || r.Methods != nil && !r.Lists([]byte(s.Method))
	})
	if slash := strings.IndexByte(place, '/'); slash >= 0 {
		if r := m.routeOf(place[:slash], s.Method, place[slash:]); r != nil {
			routes = append(routes, r)
		}
	}
	harmless := message.IsRead(s.Method) && !s.Overrides()
	return len(routes) == 0 && !harmless || slices.ContainsFunc(routes, func(r *config.Route) bool {
		return r.Effect == config.EffectWrites || r.Effect == config.EffectByMethod && !harmless
	})
}
