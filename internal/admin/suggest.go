package admin

import (
	"maps"
	"slices"

	"graft/internal/compare"
	"graft/internal/migration"
)

// Suggestion is the narrowest rule that covers what legacy itself does to a field.
type Suggestion struct {
	Rule compare.Rule `json:"rule"`
	// Groups are the ids of the causes that it is for, and Endpoints where they are noise.
	Groups    []string `json:"groups"`
	Endpoints []string `json:"endpoints"`
	// Asked counts legacy's recent second answers there, and Changed those in which it changed the field.
	Asked   int64 `json:"asked"`
	Changed int64 `json:"changed"`
	// Beyond counts the mismatches there that the rule would leave.
	Beyond int64 `json:"beyond"`
	// Hides are endpoints that the rule would cover too, where the field differs and is not known to be noise.
	Hides []string `json:"hides,omitempty"`

	summary compare.Summary
}

// manyRoutes is on how many routes a field is noise before one rule is suggested for all.
const manyRoutes = 4

// suggest returns rules for the noise that has been seen under the rules in force.
func (m subject) suggest(groups []migration.Group) (suggestions []Suggestion) {
	routes := map[string]bool{}
	for _, r := range m.config.Routes {
		if r.Migration == m.settings {
			routes[r.Path.String()] = true
		}
	}
	byPath := map[string][]*migration.Group{}
	for i := range groups {
		if g := &groups[i]; g.Rules == m.settings.Rules && compare.MayBeNoise(g.Kind) {
			byPath[g.Path] = append(byPath[g.Path], g)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		noisy, steady := map[string]bool{}, false
		for _, g := range byPath[path] {
			for _, t := range g.Tries {
				if steady = steady || !t.Noisy(); t.Noisy() {
					noisy[t.Route] = true
				}
			}
		}
		scopes := slices.Sorted(maps.Keys(noisy))
		if len(noisy) > 0 && (len(routes) == 1 || !steady && len(noisy) >= min(len(routes), manyRoutes)) {
			scopes = []string{""}
		}
		for _, route := range scopes {
			if s, ok := suggestOn(route, path, byPath[path]); ok {
				suggestions = append(suggestions, s)
			}
		}
	}
	return suggestions
}

// suggestOn returns the rule for one path on one route, or on all if that is "".
func suggestOn(route, path string, groups []*migration.Group) (s Suggestion, ok bool) {
	for _, g := range groups {
		for endpoint, t := range g.Tries {
			switch {
			case route != "" && t.Route != route:
			case t.Noisy():
				s.Groups, s.Endpoints = append(s.Groups, g.ID), append(s.Endpoints, endpoint)
				s.Asked, s.Changed, s.Beyond = s.Asked+t.Asked, s.Changed+t.Changed, s.Beyond+t.Beyond
				s.summary.Merge(&t.Summary)
			default:
				s.Hides = append(s.Hides, endpoint)
			}
		}
		for endpoint := range g.Endpoints {
			if _, tried := g.Tries[endpoint]; !tried && route == "" && endpoint != migration.Other {
				s.Hides = append(s.Hides, endpoint)
			}
		}
	}
	for _, list := range []*[]string{&s.Groups, &s.Endpoints, &s.Hides} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	s.Rule, ok = s.summary.Suggest(path)
	s.Rule.When.Route = route
	return s, ok
}
