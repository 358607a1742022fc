package config

import (
	"fmt"
	"slices"
)

// Warnings describes what is valid, and yet unlikely to be meant.
func (c *Config) Warnings() []string { return slices.Concat(c.openings(), c.idleRules()) }

// idleRules describes each compare rule that waits for a route that there is not. An endpoint's name is easily taken for one.
func (c *Config) idleRules() (all []string) {
	paths := map[string]bool{"": true}
	for _, r := range c.Routes {
		paths[r.Path.String()] = true
	}
	for _, m := range c.Migrations {
		for _, rule := range m.Compare {
			if !paths[rule.When.Route] {
				all = append(all, fmt.Sprintf("%s:%d: a rule of %s never applies: it has when: {route: %q}, and no route has just that `path`",
					c.File, m.line, m.Name, rule.When.Route))
			}
		}
	}
	return all
}
