package config

import (
	"strings"

	"graft/internal/stage"
)

// defaultGoSample is small because legacy runs in the caller for each call that it picks.
const defaultGoSample = stage.Buckets / 100

// functions reads what a migration says of its functions. It need not list them: their workers declare them.
func (d *decoder) functions(m *Migration, n *node) {
	for _, e := range d.entries(n, "functions") {
		if !strings.Contains(e.key, ".") {
			d.failAt(e.line, "function %q: name it as `graft status` does, such as pricing.TotalPrice", e.key)
			continue
		}
		waived := false
		d.fields(e.value, "a function", keys{"read_back": parsed(d, &waived, oneOf(map[string]bool{"waived": true}))})
		if waived {
			m.Guard.Waived = append(m.Guard.Waived, e.key)
		}
	}
}
