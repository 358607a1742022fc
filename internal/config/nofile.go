package config

import (
	"fmt"
	"strconv"
	"strings"
)

// All is the name of the one migration of a configuration with no file.
const All = "all"

// NoFile is what `graft serve` takes in place of a file: one route for everything and, if there is a Go side, one migration over it.
type NoFile struct {
	Legacy, Go          []string
	Listen, Admin, Data string
	Key                 string
}

// Config returns the configuration that f stands for. Its Text is the file that would do the same.
func (f *NoFile) Config() (*Config, error) {
	var text strings.Builder
	line := func(format string, values ...string) {
		quoted := make([]string, len(values))
		for i, value := range values {
			quoted[i] = strconv.Quote(value)
		}
		if len(values) > 0 && values[0] != "" {
			fmt.Fprintf(&text, format+"\n", strings.Join(quoted, ", "))
		}
	}
	line("listen: %s", f.Listen)
	line("admin: %s", f.Admin)
	line("data: %s", f.Data)
	text.WriteString("upstreams:\n")
	line("  legacy: [%s]", f.Legacy...)
	line("  go: [%s]", f.Go...)
	if len(f.Go) == 0 {
		text.WriteString("routes:\n  - {path: /, to: legacy}\n")
		return Parse("", []byte(text.String()))
	}
	text.WriteString("routes:\n  - {path: /, to: legacy, migration: " + All + "}\nmigrations:\n  " + All + ":\n    to: go\n")
	line("    key: %s", f.Key)
	return Parse("", []byte(text.String()))
}
