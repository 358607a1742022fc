package config

import (
	"errors"
	"fmt"
	"strings"

	"graft/internal/body"
	"graft/internal/message"
)

// ReadBack is how a route's writes are checked.
type ReadBack struct {
	// Read is nil if the read is the reply's Location.
	Read *body.Read
	// Part is the name of the writes in the evidence of the route's migration.
	Part string
}

// readBack reads the key of that name, once the rest of the route is known. It returns nil if no read is named.
func (d *decoder) readBack(r *Route, n *node) (back *ReadBack) {
	parsed(d, &back, func(text string) (*ReadBack, error) {
		switch word := strings.ToLower(text); {
		case word == "waived":
			r.Waived = true
			return nil, nil
		case word != "location" && !strings.HasPrefix(text, "/"):
			return nil, fmt.Errorf("%q is not waived, location or a path such as \"/orders/{$.id}\"", text)
		case r.Migration == nil || r.writes() == nil:
			return nil, errors.New("no write moves on this route: that takes a `migration`, and its method in `methods`")
		case word == "location":
			return new(ReadBack), nil
		}
		read, err := body.ParseRead(text, func(segment string) bool { return r.Path.Named(segment) != nil })
		return &ReadBack{Read: read}, err
	})("read_back", n)
	return back
}

// writes returns the listed methods that have an effect.
func (r *Route) writes() (methods []string) {
	for _, method := range r.Methods {
		if r.Writes(method) {
			methods = append(methods, method)
		}
	}
	return methods
}

// Writes reports whether a method has an effect on the route.
func (r *Route) Writes(method string) bool {
	if r.Effect != EffectByMethod {
		return r.Effect == EffectWrites
	}
	return !message.IsRead(method)
}
