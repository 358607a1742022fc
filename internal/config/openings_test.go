package config

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"graft/internal/route"
)

func TestIndexMissesNoOpening(t *testing.T) {
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "%61", "b", "{id}", ""}), 0, 4)
	routes := rapid.SliceOf(rapid.Custom(func(t *rapid.T) *Route {
		r := new(Route)
		r.Path, _ = route.ParsePattern("/" + strings.Join(segments.Draw(t, "path"), "/"))
		r.Host = rapid.SampledFrom([]string{"", "h"}).Draw(t, "host")
		r.Auth = rapid.SampledFrom([]*Auth{nil, {}}).Draw(t, "auth")
		return r
	}))
	rapid.Check(t, func(t *rapid.T) {
		all := routes.Draw(t, "routes")
		index := indexProtected(all)
		for _, r := range all {
			for _, g := range all {
				near := slices.Contains(index.near(r), g)
				if rival := g.Auth != nil && g.Host == r.Host; near && !rival || !near && rival && r.Outranks(&g.Rule) && r.Overlaps(&g.Rule) {
					t.Fatalf("%v is near %v: %v", g.Rule, r.Rule, near)
				}
			}
		}
	})
}
