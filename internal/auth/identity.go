package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"graft/internal/message"
)

// Identity is a caller whose credential was accepted. Requests share it, and must not change it.
type Identity struct {
	// A request finds its Identity cold, so what every request reads is together, and in one allocation.
	key     *key  // that signed it; nil for a session
	expires int64 // Unix milliseconds
	// clear is the count of revocations at which it was last found not to be among them.
	clear atomic.Uint64
	// met is the requirement that it was last found to meet.
	met atomic.Pointer[Requirement]
	// Forwarded are the headers that hand its claims on.
	Forwarded message.Header
	fields    [1]message.Field
	values    [48]byte
	// first is the claim that was first asked for, which a key asks for again at each request. In claims it is several cache
	// misses away. The request that sets taken fills it in, and then sets ready.
	first struct {
		taken, ready atomic.Bool
		name, text   string
	}

	claims claims
	digest digest
	size   int // of its memory, roughly
}

func (p *Provider) newIdentity(c claims, text []byte) *Identity {
	id := &Identity{claims: c, size: 700 + 3*len(text) + 64*bytes.Count(text, []byte(","))}
	values := id.values[:0]
	id.Forwarded = id.fields[:0]
	for _, f := range p.Forward {
		if value := c.find(f.Claim); value != nil {
			start := len(values)
			values = append(values, headerValue(value)...)
			id.Forwarded = append(id.Forwarded, message.Field{Name: f.Header, Value: slices.Clip(values[start:])})
			id.size += 100
		}
	}
	return id
}

// Claim returns a claim that is text, a number or a truth value, and "" for any other.
func (id *Identity) Claim(name string) string {
	first := &id.first
	if first.ready.Load() && first.name == name {
		return first.text
	}
	text, _ := scalar(id.claims.find(name))
	if !first.taken.Load() && !first.taken.Swap(true) {
		first.name, first.text = name, text
		first.ready.Store(true)
	}
	return text
}

// claims are a JSON object. Numbers stay as they were written, since an id may have more digits than a float.
type claims map[string]any

func parseClaims(text []byte) (c claims, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&c) != nil || c == nil {
		return nil, errNoObject
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errNoObject
	}
	return c, nil
}

var errNoObject = errors.New("it is not a JSON object")

// find returns a claim, or nil. Dots lead into objects, unless a claim has that very name, as those named by URLs do.
func (c claims) find(name string) any {
	if value, ok := c[name]; ok {
		return value
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if inner, ok := c[name[:i]].(map[string]any); ok {
			return claims(inner).find(name[i+1:])
		}
	}
	return nil
}

func scalar(value any) (text string, ok bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return string(v), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// holds reports whether a claim is want, or is a list that has it. With words, text is a list with spaces between.
func holds(value any, want string, words bool) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, func(item any) bool { text, ok := scalar(item); return ok && text == want })
	}
	text, ok := scalar(value)
	for more := words; more; {
		var word string
		if word, text, more = strings.Cut(text, " "); word == want {
			return true
		}
	}
	return ok && !words && text == want
}

// headerValue gives text as it is and a list with commas between. What would not come through so unchanged goes as JSON, so
// that "admin " is never taken for "admin".
func headerValue(value any) []byte {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	var texts []string
	for _, item := range items {
		text, ok := scalar(item)
		if !ok || text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl) ||
			strings.IndexAny(text, `"[{`) == 0 || isList && (text == "" || strings.Contains(text, ",")) {
			encoded, _ := json.Marshal(value) // it came from JSON
			return bytes.ReplaceAll(encoded, []byte{0x7f}, []byte(`\u007f`))
		}
		texts = append(texts, text)
	}
	return []byte(strings.Join(texts, ","))
}

// Requirement is what a route asks of a caller. All its parts must hold, and none may change once it is in use.
type Requirement struct {
	// Scopes are all needed, and of Roles any one.
	Scopes, Roles []string
	Claims        []Wanted
}

// Wanted is a claim that must be one of some values, or be a list that has one.
type Wanted struct {
	Claim  string
	Values []string
}

func (w Wanted) in(c claims) bool {
	value := c.find(w.Claim)
	return slices.ContainsFunc(w.Values, func(want string) bool { return holds(value, want, false) })
}

// Check returns nil if a caller meets the requirement.
func (r *Requirement) Check(id *Identity) *Refusal {
	if id.met.Load() == r || r.Scopes == nil && r.Roles == nil && r.Claims == nil {
		return nil
	}
	c := id.claims
	for _, scope := range r.Scopes {
		if !holds(c["scope"], scope, true) && !holds(c["scp"], scope, true) {
			return forbidden("a scope is lacking", strings.Join(r.Scopes, " "))
		}
	}
	if r.Roles != nil && !(Wanted{"roles", r.Roles}).in(c) && !(Wanted{"role", r.Roles}).in(c) && !(Wanted{"realm_access.roles", r.Roles}).in(c) {
		return forbidden("a role is lacking", "")
	}
	for _, wanted := range r.Claims {
		if !wanted.in(c) {
			return forbidden("a claim does not allow this", "")
		}
	}
	id.met.Store(r)
	return nil
}

func forbidden(text, scope string) *Refusal {
	return &Refusal{Status: http.StatusForbidden, Code: "insufficient_scope", Text: text, Scope: scope}
}
