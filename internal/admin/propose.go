package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"graft/internal/config"
	"graft/internal/route"
)

// firstShare is where a proposed migration starts.
const firstShare = "5%"

// propose returns the YAML that gives a migration's ready endpoints a migration of their own: the whole file for a
// gateway that has none, and otherwise the lines to add. It is "" if there is nothing to move.
//
// Each route is exact and lists its method, so that nothing unproven moves with it.
func propose(c *config.Config, from *config.Migration, endpoints []Endpoint) string {
	name := from.Name[:min(len(from.Name), 80)] + "-ready"
	for n, base := 2, name; slices.ContainsFunc(c.Migrations, func(m *config.Migration) bool { return m.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	p := proposal{config: c, from: from}
	for _, r := range c.Routes {
		p.moves.Add(r.Rule, false)
	}
	for _, e := range endpoints {
		if e.Ready {
			p.add(e, name)
		}
	}
	if p.routes == "" {
		return ""
	}
	// An endpoint that is not ready can match a ready one's route, as /users/me does /users/{id}. It gets its own.
	for _, e := range endpoints {
		if moves, _ := p.moves.Match([]byte(e.Host), []byte(e.Method), pathOf(e)); moves && !e.Ready && e.routable() {
			p.add(e, from.Name)
		}
	}

	settings := maps.Clone(from.Written)
	settings["start"] = firstShare
	migrations := "  " + name + ": " + flow(settings) + "\n"
	if c.File == "" {
		return strings.Replace(string(c.Text), "\nmigrations:\n", "\n"+p.routes+"migrations:\n"+migrations, 1)
	}
	return "routes:\n" + p.routes + "migrations:\n" + migrations
}

type proposal struct {
	config *config.Config
	from   *config.Migration
	moves  route.Table[bool] // the old routes and the new, and whether each moves to the new migration
	routes string
}

// add writes the route for one endpoint, which keeps what its present route does.
func (p *proposal) add(e Endpoint, migration string) {
	present, ok := p.config.Table.Match([]byte(e.Host), []byte(e.Method), pathOf(e))
	pattern, err := route.ParsePattern(e.Path)
	if !ok || err != nil || present.Migration != p.from {
		return
	}
	rule := route.Rule{Host: e.Host, Path: pattern, Exact: true, Methods: []string{e.Method}}
	if _, added := p.moves.Add(rule, migration != p.from.Name); !added {
		return
	}
	keys := maps.Clone(present.Written)
	keys["path"], keys["exact"], keys["methods"], keys["migration"] = e.Path, "true", []any{e.Method}, migration
	if delete(keys, "strip_prefix"); present.Strip > 0 {
		keys["strip_prefix"] = strings.Join(strings.Split(e.Path, "/")[:present.Strip+1], "/")
	}
	p.routes += "  - " + flow(keys) + "\n"
}

func pathOf(e Endpoint) *route.Path {
	path := new(route.Path)
	path.Parse([]byte(e.Path))
	return path
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z0-9/$][A-Za-z0-9_./%-]*$`)
	keyOrder    = []string{"host", "path", "header", "exact", "methods", "to", "migration", "key", "start", "as"}
)

// flow writes strings, lists and mappings as YAML on one line.
func flow(value any) string {
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		rank := func(key string) uint { return uint(slices.Index(keyOrder, key)) } // unlisted keys come last
		for _, key := range slices.SortedFunc(maps.Keys(value), func(a, b string) int {
			return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
		}) {
			parts = append(parts, key+": "+flow(value[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case string:
		if plainScalar.MatchString(value) && !strings.EqualFold(value, "null") {
			return value
		}
	}
	quoted, _ := json.Marshal(value) // a JSON string is a YAML string
	return string(quoted)
}
