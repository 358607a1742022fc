package body

import (
	"bytes"
	"errors"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/compare"
	"graft/internal/message"
)

// Supplied is what a person gives back of what was redacted from requests.
type Supplied struct {
	// Headers stand in for those of the same name. A sample that lacks one is sent without it.
	Headers map[string]string `json:"headers,omitempty"`
	// Values are by the name of a cookie, a query parameter, a field of the body or a segment of the route.
	Values map[string]string `json:"values,omitempty"`
}

// Repeatable returns why the sample's request cannot be sent again and the answer judged, or nil.
func (s *Sample) Repeatable() error {
	switch {
	case s.Shortened || s.Body.Dropped:
		return errors.New("the request was too large to keep")
	case s.Body.Size > 0 && s.Body.Text == "":
		return errors.New("the request's body was not kept: it is not text, and may hold a secret")
	}
	return nil
}

// Overrides reports whether the request asks a framework to take it for another method.
func (s *Sample) Overrides() bool {
	_, query, _ := strings.Cut(string(s.Target), "?")
	return len(message.QueryValue(nil, []byte(query), "_method")) > 0 || slices.ContainsFunc(s.Headers, func(f Field) bool {
		return isAmong([]byte(f.Name), []string{"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"})
	})
}

// Hides reports whether only a secret sets legacy's answer apart from Go's at a cause, so that no later answer can be
// judged on it, or whether legacy's body was not kept and the cause lies there.
func (s *Sample) Hides(d compare.Difference, rules *compare.Rules) bool {
	if s.Legacy.Body.Dropped && strings.HasPrefix(d.Path, "$") {
		return true
	}
	if s.Legacy.Status != s.Go.Status || s.Go.Body.Dropped {
		return false
	}
	// If Go's old answer would pass, with its own placeholders, any would.
	shows := func(stored bool) bool {
		diffs, _ := s.recompare(rules, &compare.Call{Stored: stored})
		return slices.ContainsFunc(diffs, func(e compare.Difference) bool { return e.Kind == d.Kind && compare.Covers(d.Path, e.Path) })
	}
	return shows(false) && !shows(true)
}

const placeholderPattern = `\[redacted[a-z0-9.-]*\]`

var anyPlaceholder = regexp.MustCompile(placeholderPattern)

// supply puts a value wherever a placeholder follows its name: in name=, "name": or <name>.
func supply(text []byte, name, value string, escape func(string) string) []byte {
	n := regexp.QuoteMeta(name)
	for pattern, with := range map[string]string{
		`((?:^|[?&; ])(?:` + n + `|` + regexp.QuoteMeta(url.QueryEscape(name)) + `)="?)` + placeholderPattern: escape(value),
		`("` + n + `"\s*:\s*)"\[redacted-(?:number|bool)[0-9.-]*\]"`:                                          value,
		`("` + n + `"\s*:\s*)"\[redacted(?:-digits|-uuid|-time)?-[0-9]+\]"`:                                   string(compare.AppendQuoted(nil, []byte(value))),
		`([<:]` + n + `(?:\s[^<>]*)?>\s*)` + placeholderPattern:                                               html.EscapeString(value),
	} {
		text = regexp.MustCompile(pattern).ReplaceAll(text, []byte("${1}"+strings.ReplaceAll(with, "$", "$$")))
	}
	return text
}

// Pair returns a Repeatable sample's request and legacy's head. Missing names the parts of the request that still hold a
// placeholder, which is sent as it is.
func (s *Sample) Pair(given Supplied) (p *Pair, missing []string) {
	p = &Pair{Route: s.Route, Mark: s.Mark, Added: s.Added, RequestBody: []byte(s.Body.Text)}
	r := &p.Request
	r.Method, r.Target, r.Host = []byte(s.Method), []byte(s.Target), []byte(s.Host)
	// The body is stored decoded, and is framed anew.
	r.Header = restore(s.Headers, bytes.Clone).Delete(func(f *message.Field) bool {
		return f.Is("Content-Length") || f.Is("Transfer-Encoding") || f.Is("Content-Encoding") || f.Is("Grpc-Encoding") || f.Is("Expect")
	})
	escapeInBody := html.EscapeString
	if s.Body.Format == Form {
		escapeInBody = url.QueryEscape
	}
	segments := map[string][][]byte{}
	for name, value := range given.Values {
		r.Target, p.RequestBody = supply(r.Target, name, value, url.QueryEscape), supply(p.RequestBody, name, value, escapeInBody)
		for i := range r.Header {
			if f := &r.Header[i]; isCookie(f.Name) {
				f.Value = supply(f.Value, name, value, strings.Clone)
			}
		}
		segments[name] = [][]byte{[]byte(value)}
	}
	r.Target = s.supplySegments(r, given.Values)
	p.Segments = func(name string) [][]byte { return segments[name] }
	for i := range r.Header {
		f := &r.Header[i]
		for name, value := range given.Headers {
			if f.Is(name) {
				f.Value = []byte(value)
			}
		}
		if hasPlaceholder(f.Value) && !slices.Contains(missing, string(f.Name)) {
			missing = append(missing, string(f.Name))
		}
	}
	if host := r.Header.Get("Host"); host != nil {
		r.Host = host
	}
	if hasPlaceholder(r.Target) {
		missing = append(missing, "the URL")
	}
	if hasPlaceholder(p.RequestBody) {
		missing = append(missing, "the body")
	}
	if r.Length = int64(len(p.RequestBody)); r.Length > 0 || restore(s.Headers, bytes.Clone).Get("Content-Length") != nil {
		r.Header = append(r.Header, message.Field{Name: []byte("Content-Length"), Value: strconv.AppendInt(nil, r.Length, 10)})
	}
	p.Legacy.Head = message.Response{Status: s.Legacy.Status, Header: restore(s.Legacy.Headers, bytes.Clone)}
	p.Legacy.trailer.Header = restore(s.Legacy.Trailers, bytes.Clone)
	return p, missing
}

// supplySegments gives the placeholders in the path the values of the route's {name} segments. They go by place if the path
// follows the route, and in order if not, as after strip_prefix or in a read-back.
func (s *Sample) supplySegments(r *message.Request, values map[string]string) []byte {
	route, sent := strings.Split(s.Route, "/"), strings.Split(string(r.Path()), "/")
	follows := len(sent) >= len(route) && slices.EqualFunc(route, sent[:len(route)], func(segment, got string) bool {
		return segment == got || strings.HasPrefix(segment, "{")
	})
	var queue []string
	for i, segment := range route {
		switch value, ok := values[strings.Trim(segment, "{}")]; {
		case !ok || !strings.HasPrefix(segment, "{"):
		case !follows:
			queue = append(queue, url.PathEscape(value))
		default:
			sent[i] = anyPlaceholder.ReplaceAllLiteralString(sent[i], url.PathEscape(value))
		}
	}
	path := anyPlaceholder.ReplaceAllFunc([]byte(strings.Join(sent, "/")), func(text []byte) []byte {
		if len(queue) > 0 {
			text, queue = []byte(queue[0]), queue[1:]
		}
		return text
	})
	return append(path, r.Target[len(r.Path()):]...)
}

// Replay compares legacy's stored answer, which is of the given age, with the new one in p.Go. P is from s.Pair(given).
// A placeholder agrees with any value of its type, and a body that was not kept with any body.
func (c *Comparer) Replay(s *Sample, p *Pair, given Supplied, age time.Duration, rules *compare.Rules, r *Redactor) ([]compare.Difference, error) {
	c.secrets.begin(r, p)
	defer c.secrets.end()
	for _, values := range [...]map[string]string{given.Headers, given.Values} {
		for name, value := range values {
			c.secrets.supplied = append(c.secrets.supplied, message.Field{Name: []byte(name), Value: []byte(value)})
		}
	}
	if s.Legacy.Body.Dropped {
		c.secrets.bodies[0].load(nil, nil, nil, 0)
		c.secrets.bodies[1].load(nil, nil, nil, 0)
	} else {
		s.Legacy.Body.restore(&c.secrets.bodies[0], p.Legacy.Head.Header, bytes.Clone)
	}
	return c.compare(p, rules, &compare.Call{Stored: true, Age: age})
}
