package config

import (
	"fmt"
	"strings"
)

// Observing is what graft tells of its requests.
type Observing struct {
	// AccessLog is "" for none, "stdout", or the path of a file.
	AccessLog string
}

// observing returns the readers of the top-level keys that fill o.
func (d *decoder) observing(o *Observing) keys {
	return keys{
		"log": func(key string, n *node) { d.fields(n, key, keys{"access": parsed(d, &o.AccessLog, d.parseAccessLog)}) },
	}
}

func (d *decoder) parseAccessLog(text string) (string, error) {
	switch strings.ToLower(text) {
	case "off", "false", "no", "":
		return "", nil
	case "stdout":
		return "stdout", nil
	case "syslog", "stderr", "on", "true", "yes":
		return "", fmt.Errorf("%q is not a place for the log: use off, stdout or the path of a file", text)
	}
	if path := d.path(text); path != "stdout" {
		return path, nil
	}
	return "./stdout", nil
}
