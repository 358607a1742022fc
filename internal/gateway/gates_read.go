package gateway

import (
	"slices"

	"graft/internal/message"
)

// mayRead reports whether the caller of a write would itself be let through to its read-back. The reply chooses that path,
// and an application may take a Location from the request, as with "?next=".
func (p *pair) mayRead(read *message.Request) bool {
	if p.plan.access.gates == nil {
		return true
	}
	x := &exchange{plan: p.plan, request: *read, route: p.back.route}
	x.rawPath = read.Path()
	x.path.Parse(x.rawPath)
	if x.findGates(false); x.methodMatters && namesMethod(read.Query()) {
		x.findGates(true)
	}
	return !slices.ContainsFunc(x.gates, func(g *gate) bool {
		return g.Logout || g.Auth != nil && !slices.ContainsFunc(p.back.callers, func(c caller) bool {
			return c.provider == p.plan.access.providers[g.Auth.Index] && g.Require.Check(c.Identity) == nil
		})
	})
}
