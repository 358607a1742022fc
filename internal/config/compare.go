package config

import (
	"cmp"
	"errors"
	"strings"

	"graft/internal/body"
	"graft/internal/compare"
)

func (d *decoder) rules(n *node) (rules []compare.Rule) {
	for _, item := range d.items(n) {
		var r compare.Rule
		problems := len(d.problems)
		d.fields(item, "a rule", keys{
			"path": d.text(&r.Path), "header": d.text(&r.Header), "cookie": d.text(&r.Cookie), "attribute": d.text(&r.Attribute),
			"as": d.text(&r.As), "within": d.text(&r.Within),
			"when": func(key string, n *node) {
				d.fields(n, key, keys{"status": d.text(&r.When.Status), "method": d.text(&r.When.Method), "route": d.text(&r.When.Route)})
			},
		})
		r.As, r.Within = strings.ToLower(r.As), compact(r.Within)
		if len(d.problems) == problems && d.check(item, r.Check()) {
			rules = append(rules, r)
		}
	}
	return rules
}

// ParseRules reads a compare rule, or a list of them, written as in the file.
func ParseRules(text string) ([]compare.Rule, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the rule is empty")
	}
	d := new(decoder)
	rules := d.rules(d.parse([]byte(text)))
	return rules, d.err()
}

func (d *decoder) redact(c *Config, n *node) {
	redactions := c.credentials()
	for _, item := range d.items(n) {
		var r body.Redaction
		problems := len(d.problems)
		d.fields(item, "an entry of redact", keys{
			"path": d.text(&r.Path), "header": d.text(&r.Header), "query": d.text(&r.Query), "segment": d.text(&r.Segment),
		})
		if len(d.problems) > problems || !d.check(item, r.Check()) {
			continue
		}
		named := false
		for _, route := range c.Routes {
			if route.Path.Named(r.Segment) != nil {
				route.Secret, named = true, true
			}
		}
		if r.Segment != "" && problems == 0 && !named {
			d.fail(item, "no route's path has a segment {%s}, so nothing would be redacted", r.Segment)
		}
		redactions = append(redactions, r)
	}
	var err error
	if c.Redactor, err = body.NewRedactor(redactions); err != nil {
		// Without a `redact` section the fault is a bad `from` in auth, which has been reported.
		if n != nil || len(d.problems) == 0 {
			d.check(cmp.Or(n, &node{line: 1}), err)
		}
		return
	}
	for _, m := range c.Migrations {
		m.Redaction = c.Redactor.Fingerprint()
	}
}

// schema reads the descriptor set in a file.
func (d *decoder) schema(file string) (*body.Schema, error) {
	data, err := read(d.path(file))
	if err != nil {
		return nil, err
	}
	return body.ParseSchema(data)
}
