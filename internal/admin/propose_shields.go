package admin

import (
	"net/http"
	"slices"
	"strings"

	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/route"
)

// shields returns the routes that keep in their place the requests that a new route would take and must not: those of
// other routes, as /users/{id}/orders would from /users/admin, and those of endpoints that are not ready, as
// /users/{id} would from /users/me. It is not ok if routes cannot safely do that.
func (p *proposal) shields(c claim) (shields []claim, ok bool) {
	path, methods := c.Path.String(), c.Methods
	if methods[0] == http.MethodGet {
		methods = []string{http.MethodGet, http.MethodHead}
	}
	for _, r := range p.config.Routes {
		shared, overlaps := narrow(path, r.Path.String())
		if !overlaps || r == c.present || r.Host != c.Host {
			continue
		}
		for _, method := range methods {
			if shield, ok := p.claim(c.Host, method, shared); ok && shield.present == r && beats(c.Rule, r.Rule, method, shared) {
				shields = append(shields, shield)
				break // a shield for GET takes HEAD too
			}
		}
	}
	for i := range p.endpoints {
		e := &p.endpoints[i]
		if e.Ready || !e.routable() || e.Host != c.Host || !c.Lists([]byte(e.Method)) {
			continue
		}
		shield, ok := p.claim(e.Host, e.Method, e.Path)
		if ok && shield.present == c.present && shield.Path.Len() == c.Path.Len() && c.Path.Covers(shield.Path) {
			shields = append(shields, shield)
		}
	}
	return shields, !slices.ContainsFunc(shields, movesWrites) && !crossed(c, shields)
}

// narrow returns path with the segments that other spells out, and whether any request can match both. Where both
// have a {name}, other's is kept, since redaction may go by it.
func narrow(path, other string) (shared string, overlaps bool) {
	ours, theirs := segments(path), segments(other)
	if len(theirs) > len(ours) {
		return "", false
	}
	for i, segment := range theirs {
		if isNamed(ours[i]) {
			ours[i] = segment
		}
	}
	shared = "/" + strings.Join(ours, "/")
	a, errA := route.ParsePattern(other)
	b, errB := route.ParsePattern(shared)
	return shared, errA == nil && errB == nil && a.Covers(b)
}

func isNamed(segment string) bool { return strings.HasPrefix(segment, "{") }

func beats(rule, other route.Rule, method, path string) bool {
	var t route.Table[bool]
	t.Add(other, false)
	t.Add(rule, true)
	wins, _ := t.Match([]byte(rule.Host), []byte(method), pathOf(path))
	return wins
}

// movesWrites reports whether a shield, by listing its method, would move writes that stay on legacy now.
func movesWrites(c claim) bool {
	r := c.present
	writes := r.Effect == config.EffectWrites || r.Effect == config.EffectByMethod && !message.IsRead(c.Methods[0])
	return writes && r.Migration != nil && r.Methods == nil
}

// crossed reports whether shields for different routes fix different segments, and so might take each other's requests.
func crossed(c claim, shields []claim) bool {
	fixed, routes := map[int]bool{}, map[*config.Route]bool{}
	wide := segments(c.Path.String())
	for _, shield := range shields {
		routes[shield.present] = true
		for i, segment := range segments(shield.Path.String()) {
			if isNamed(wide[i]) && !isNamed(segment) {
				fixed[i] = true
			}
		}
	}
	return len(fixed) > 1 && len(routes) > 1
}
