package config

import (
	"fmt"
	"slices"
	"strings"

	"graft/internal/message"
)

// openings describes each route that takes requests away from one with `auth`, and does not say that it means to. Adding a
// route in order to move it is an easy way to make one.
func (c *Config) openings() (all []string) {
	protected := indexProtected(c.Routes)
	for _, r := range c.Routes {
		if r.Auth != nil || r.Open || r.Login != nil {
			continue
		}
		line := 0
		for _, g := range protected.near(r) {
			if r.Outranks(&g.Rule) && r.Overlaps(&g.Rule) && (line == 0 || g.line < line) {
				line = g.line
			}
		}
		if line > 0 {
			all = append(all, fmt.Sprintf("%s:%d: %s is open, and takes requests from the route with `auth` on line %d: give it `auth` too, or `auth: none`",
				c.File, r.line, r.Path, line))
		}
	}
	return all
}

// routeIndex has routes by what they ask of each segment, so that no route is held against all the others.
type routeIndex map[segmentAt][]*Route

// segmentAt has no text for a route that takes any segment there. All of a host's routes are at the position -1.
type segmentAt struct {
	host     string
	position int
	text     string
}

func indexProtected(routes []*Route) routeIndex {
	index, depth := routeIndex{}, 0
	for _, r := range routes {
		depth = max(depth, r.Path.Len())
	}
	for _, r := range routes {
		if r.Auth == nil {
			continue
		}
		for i, text := range slices.Concat([]string{""}, literals(r), make([]string, depth-r.Path.Len())) {
			at := segmentAt{r.Host, i - 1, text}
			index[at] = append(index[at], r)
		}
	}
	return index
}

// near returns the routes of r's host that agree with it on the segment where fewest do.
func (index routeIndex) near(r *Route) []*Route {
	var same []*Route
	open := index[segmentAt{r.Host, -1, ""}]
	for i, text := range literals(r) {
		if a, b := index[segmentAt{r.Host, i, text}], index[segmentAt{r.Host, i, ""}]; text != "" && len(a)+len(b) < len(same)+len(open) {
			same, open = a, b
		}
	}
	return slices.Concat(same, open)
}

// literals returns the segments of a route's path as they are matched, with "" for each {name}.
func literals(r *Route) []string {
	segments := strings.FieldsFunc(r.Path.String(), func(c rune) bool { return c == '/' })
	for i, segment := range segments {
		if segments[i] = ""; segment[0] != '{' {
			segments[i] = string(message.AppendUnescaped(nil, []byte(segment)))
		}
	}
	return segments
}
