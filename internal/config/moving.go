package config

import (
	"fmt"
	"strconv"
	"strings"
)

// parseMovingKey reads a migration's key, which unlike other keys may be a segment of the path.
func parseMovingKey(text string) (Key, error) {
	from, name, _ := strings.Cut(text, ":")
	if name = strings.TrimSpace(name); strings.EqualFold(from, "segment") && name != "" {
		return Key{KeySegment, name}, nil
	}
	key, err := parseKey(text)
	if err != nil {
		err = fmt.Errorf("%w, or segment:NAME", err)
	}
	return key, err
}

// findKeySegment sets r.KeyAt. A route without the segment is refused, since its callers would silently stay on legacy.
func (d *decoder) findKeySegment(r *Route, n *node) {
	key := r.Migration.Key
	if key.Source != KeySegment {
		return
	}
	if at := r.Path.Named(key.Name); at != nil {
		r.KeyAt = at[0]
	} else {
		d.fail(n, "the key of migration %q is the segment {%s}, which this route's path lacks", r.Migration.Name, key.Name)
	}
}

func parseDeclines(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 400 || status > 599 {
		return 0, fmt.Errorf("%q is not a status from 400 to 599, such as 501", text)
	}
	return status, nil
}
