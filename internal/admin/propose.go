package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/route"
)

// firstShare is where a proposed migration starts.
const firstShare = "5%"

// propose returns the YAML that gives a migration's ready endpoints a migration of their own: the whole file for a
// gateway that has none, and otherwise the lines to add. It is "" if there is nothing to move.
//
// Each route is exact and lists its method, so that nothing unproven moves with it.
func (m subject) propose(endpoints []Endpoint) string {
	if !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.Ready }) {
		return ""
	}
	p := proposal{subject: m, name: m.freeName(), endpoints: endpoints}
	for _, r := range m.config.Routes {
		p.taken.Add(r.Rule, true)
	}
	// GET comes first, since it brings HEAD with it.
	for _, head := range []bool{false, true} {
		for i := range endpoints {
			if e := &endpoints[i]; e.Ready && (e.Method == http.MethodHead) == head {
				p.move(e)
			}
		}
	}
	if p.moved == nil {
		return ""
	}
	settings := maps.Clone(m.settings.Written)
	settings["start"] = firstShare
	delete(settings, "compare")
	if rules := p.rules(); rules != nil {
		settings["compare"] = rules
	}
	migrations := "  " + p.name + ": " + flow(settings) + "\n" + p.acceptances()
	if m.config.File == "" {
		return strings.Replace(string(m.config.Text), "\nmigrations:\n", "\n"+p.routes+"migrations:\n"+migrations, 1)
	}
	return "routes:\n" + p.routes + "migrations:\n" + migrations
}

// freeName avoids the names in the store too, where an earlier migration's stage would beat the new one's start.
func (m subject) freeName() string {
	used, _ := m.Known() // a failing store must not hide the status
	for _, other := range m.config.Migrations {
		used = append(used, other.Name)
	}
	base := m.Name()[:min(len(m.Name()), 80)] + "-ready"
	name := base
	for n := 2; slices.Contains(used, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

type proposal struct {
	subject
	name      string
	endpoints []Endpoint
	taken     route.Table[bool] // the old routes and the new
	routes    string
	moved     []claim
	accepted  []string
}

// claim is a new route, and the one that has its requests now.
type claim struct {
	route.Rule
	present *config.Route
}

func (m subject) claim(host, method, path string) (c claim, ok bool) {
	pattern, err := route.ParsePattern(path)
	c = claim{route.Rule{Host: host, Path: pattern, Exact: true, Methods: []string{method}}, m.routeOf(host, method, path)}
	return c, err == nil && c.present != nil
}

// routeOf returns the route that takes a path, in which a {name} stands for a segment that no route spells out, or nil.
func (m subject) routeOf(host, method, path string) *config.Route {
	r, _ := m.config.Table.Match([]byte(host), []byte(method), pathOf(path))
	return r
}

func (p *proposal) move(e *Endpoint) {
	c, ok := p.claim(e.Host, e.Method, e.Path)
	if !ok || c.present.Migration != p.settings {
		return
	}
	if !slices.ContainsFunc(p.moved, func(other claim) bool {
		return other.Host == e.Host && other.Path.String() == e.Path && other.present == c.present && other.Lists([]byte(e.Method))
	}) {
		shields, ok := p.shields(c)
		if !ok {
			p.routes += fmt.Sprintf("  # %s %s%s is ready, but a route for it would take requests from other routes.\n", e.Method, e.Host, e.Path)
			return
		}
		if !p.write(c, p.name) {
			return
		}
		p.moved = append(p.moved, c)
		for _, shield := range shields {
			p.writeShield(shield)
		}
	}
	p.accepted = append(p.accepted, e.Accepted...)
}

// write adds a route that keeps what the present one does, unless there is one with the same claim. With a name, it
// belongs to that migration.
func (p *proposal) write(c claim, migration string) bool {
	if _, added := p.taken.Add(c.Rule, true); !added {
		return false
	}
	keys := maps.Clone(c.present.Written)
	keys["path"], keys["exact"], keys["methods"] = c.Path.String(), "true", []any{c.Methods[0]}
	if migration != "" {
		keys["migration"] = migration
	}
	if !c.present.Writes(c.Methods[0]) {
		delete(keys, "read_back")
	}
	if delete(keys, "strip_prefix"); c.present.Strip > 0 {
		keys["strip_prefix"] = "/" + strings.Join(segments(c.Path.String())[:c.present.Strip], "/")
	}
	p.routes += "  - " + flow(keys) + "\n"
	return true
}

func (p *proposal) writeShield(c claim) {
	m, path := c.present.Migration, c.present.Path.String()
	if p.write(c, "") && m != nil && slices.ContainsFunc(m.Compare, func(r compare.Rule) bool { return r.When.Route == path }) {
		p.routes += fmt.Sprintf("  # Repeat for the route above the rules of %s that have when: {route: %q}.\n", m.Name, path)
	}
}

// rules returns the compare rules, with each that names a route repeated for the new routes that replace it.
func (p *proposal) rules() (written []any) {
	var rules []compare.Rule
	for _, r := range p.settings.Compare {
		if r.When.Route == "" {
			rules = append(rules, r)
		}
		for _, c := range p.moved {
			again := r
			if again.When.Route = c.Path.String(); r.When.Route == c.present.Path.String() && !slices.Contains(rules, again) {
				rules = append(rules, again)
			}
		}
	}
	text, _ := json.Marshal(rules) // a Rule has the same keys in JSON as in the file
	_ = json.Unmarshal(text, &written)
	return written
}

// acceptances returns, as comments, the commands that accept again what made the moved endpoints ready.
func (p *proposal) acceptances() (text string) {
	slices.Sort(p.accepted)
	for _, id := range slices.Compact(p.accepted) {
		if g, ok := p.Group(id); ok && g.Accepted != nil {
			why := strings.ReplaceAll(strings.Join(strings.FieldsFunc(g.Accepted.Why, isBlank), " "), "'", `'\''`)
			text += fmt.Sprintf("  #   graft accept %s %s --why '%s'\n", p.name, id, why)
		}
	}
	if text == "" {
		return ""
	}
	return fmt.Sprintf("  # Acceptances stay with %s. Once `graft diffs %s` shows their causes, run:\n", p.Name(), p.name) + text
}

func isBlank(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

func pathOf(text string) *route.Path {
	path := new(route.Path)
	path.Parse([]byte(text))
	return path
}

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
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
			parts = append(parts, flow(key)+": "+flow(value[key]))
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
