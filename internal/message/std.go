package message

import (
	"maps"
	"slices"
)

// AppendMap appends the fields of a net/http header, which is how Go's HTTP/2 gives them. A map has no order, so they are
// sorted by name, and the same request always comes out the same.
func (h Header) AppendMap(fields map[string][]string, keep func(name string) bool) Header {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !keep(name) {
			continue
		}
		for _, value := range fields[name] {
			h = append(h, Field{Name: []byte(name), Value: Trim([]byte(value))})
		}
	}
	return h
}

// AddToMap adds the fields to a net/http header, with a prefix to each name.
func (h Header) AddToMap(fields map[string][]string, prefix string) {
	for i := range h {
		name := make([]byte, 0, 64)
		name = append(name, prefix...)
		for k, c := range h[i].Name { // in the canonical case, by which net/http looks fields up
			if c = Lower(c); 'a' <= c && c <= 'z' && (k == 0 || h[i].Name[k-1] == '-') {
				c -= 'a' - 'A'
			}
			name = append(name, c)
		}
		key := string(name)
		fields[key] = append(fields[key], string(h[i].Value))
	}
}
