// Package harness is what a generated test runs on. Nothing imports it: its source is copied into each file of tests,
// with that of packages compare and view, so it may import only those and the standard library.
package harness

import (
	"bytes"
	"cmp"
	stdcontext "context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"graft/internal/body/view"
	"graft/internal/compare"
)

// Suite is what the tests of one migration share.
type Suite struct {
	// Server is the Go side, unless GRAFT_GO_URL is set.
	Server string
	Rules  []compare.Rule
	// Accepted has the causes that are no mismatch, each a path and a kind.
	Accepted [][2]string
}

// Case is a request, legacy's answer to it, and a cause that Go's answer must be free of.
type Case struct {
	Path, Kind string
	// Others are the sample's other causes, which have tests of their own.
	Others [][2]string

	Method, Target, Host string
	Headers              [][2]string
	Body                 string
	Route                string
	// Added names the headers that the gateway set, whose echo is no mismatch.
	Added []string
	// At is when legacy answered, in Unix seconds.
	At int64

	Status int
	// Fields are legacy's headers or trailers, if the cause is in them.
	Fields [][2]string
	// Want is legacy's body if the cause is in it: its text, its view or its SHA-256, as Format says.
	Format, Want string
}

// Check sends the request to Go, and fails the test if the cause, or a new one at its field, is in the answer.
func (s *Suite) Check(t *testing.T, c Case) {
	t.Helper()
	rules, err := compare.Compile(s.Rules)
	if err != nil {
		t.Fatal(err)
	}
	call := compare.Call{Status: c.Status, Method: []byte(c.Method), Route: c.Route, Stored: true, Age: time.Since(time.Unix(c.At, 0))}
	request := c.request(t)
	for _, name := range c.Added {
		if value := request.Header.Get(name); value != "" {
			call.Added = append(call.Added, compare.Added{Name: name, Value: []byte(value)})
		}
	}
	answer, content, err := fetch(cmp.Or(os.Getenv("GRAFT_GO_URL"), s.Server), request)
	if err != nil {
		t.Fatalf("%s %q: %v (GRAFT_GO_URL says where the Go side is)", c.Method, c.Target, err)
	}
	var core compare.Comparer
	core.Begin(rules, call)
	switch part, name, _ := strings.Cut(c.Path, ":"); {
	case answer.StatusCode != c.Status:
		t.Errorf("%s %q: status %d, and legacy's was %d", c.Method, c.Target, answer.StatusCode, c.Status)
		return
	case strings.HasPrefix(c.Path, "$"):
		c.checkBody(&core, answer.Header.Get("Content-Type"), content)
	case part == "header":
		c.checkField(&core, name, answer.Header)
	case part == "trailer":
		c.checkField(&core, name, answer.Trailer)
	case part == "cookie":
		c.checkCookie(&core, name, answer.Header)
	}
	for _, d := range core.End() {
		known := slices.ContainsFunc(slices.Concat(c.Others, s.Accepted), func(other [2]string) bool {
			return other[1] == d.Kind && compare.Covers(other[0], d.Path)
		})
		if !known && (liesWithin(c.Path, d.Path) || liesWithin(d.Path, c.Path)) {
			t.Errorf("%s %q: %s %s\nlegacy  %s\ngo      %s", c.Method, c.Target, d.Path, d.Kind, d.Legacy, d.Go)
		}
	}
}

func liesWithin(inner, outer string) bool {
	for end := len(inner); end > 0; end = strings.LastIndexAny(inner[:end], ".[") {
		if compare.Covers(outer, inner[:end]) || compare.Covers(inner[:end], outer) {
			return true
		}
	}
	return false
}

func (c *Case) request(t *testing.T) *http.Request {
	path, query, _ := strings.Cut(c.Target, "?")
	if strings.HasPrefix(path, "//") {
		path = "//" + c.Host + path
	}
	r := &http.Request{
		Method: c.Method, URL: &url.URL{Opaque: path, RawQuery: query}, Host: c.Host, Header: http.Header{}, ContentLength: int64(len(c.Body)),
	}
	if c.Body != "" {
		r.Body = io.NopCloser(strings.NewReader(c.Body))
	}
	for _, f := range c.Headers {
		variable := "GRAFT_HEADER_" + strings.ToUpper(strings.ReplaceAll(f[0], "-", "_"))
		value := cmp.Or(os.Getenv(variable), f[1])
		if r.Header.Add(f[0], value); strings.Contains(value, compare.Placeholder) {
			t.Logf("%s was redacted: set %s if Go needs it", f[0], variable)
		}
	}
	if r.Header["User-Agent"] == nil {
		r.Header.Set("User-Agent", "")
	}
	return r
}

func fetch(server string, r *http.Request) (*http.Response, []byte, error) {
	// The transport asks for gzip itself, and then undoes it.
	transport := &http.Transport{DisableCompression: !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")}
	defer transport.CloseIdleConnections()
	r.Header.Del("Accept-Encoding")
	if kind := r.Header.Get("Content-Type"); kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+") {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
		r.Header.Set("TE", "trailers")
		r.Header.Del("Grpc-Accept-Encoding")
	}
	if socket, ok := strings.CutPrefix(server, "unix:"); ok {
		server = "http://localhost"
		transport.DialContext = func(ctx stdcontext.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	base, err := url.Parse(server)
	if err != nil {
		return nil, nil, err
	}
	r.URL.Scheme, r.URL.Host = base.Scheme, base.Host
	ctx, cancel := stdcontext.WithTimeout(stdcontext.Background(), time.Minute)
	defer cancel()
	answer, err := transport.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return nil, nil, err
	}
	defer answer.Body.Close()
	content, err := io.ReadAll(io.LimitReader(answer.Body, view.MaxView))
	return answer, content, err
}

func (c *Case) checkBody(core *compare.Comparer, contentType string, got []byte) {
	want, mark := []byte(c.Want), []byte("\uFEFF")
	var a, b compare.Tree
	var v view.View
	switch {
	case core.IgnoresBody():
	case c.Format == "sha256":
		if sum := fmt.Sprintf("%x", sha256.Sum256(got)); sum != c.Want {
			core.Add("$", compare.KindBytes, []byte("SHA-256 "+c.Want), []byte("SHA-256 "+sum))
		}
	case c.Format != "json" && c.Format != "text":
		if !v.Read(c.Format, bytes.TrimPrefix(got, mark)) || a.ParseJSON(want) != nil || b.ParseJSON(v.JSON) != nil {
			core.Add("$", "format", []byte(c.Format), got)
			return
		}
		a.Layout, b.Layout = view.LayoutOf(c.Format), view.LayoutOf(c.Format)
		core.Values(a.Root(), b.Root())
	case (c.Format == "json" || strings.Contains(contentType, "json")) && bytes.HasPrefix(want, mark) == bytes.HasPrefix(got, mark) &&
		a.ParseJSON(bytes.TrimPrefix(want, mark)) == nil && b.ParseJSON(bytes.TrimPrefix(got, mark)) == nil:
		core.Values(a.Root(), b.Root())
	default:
		core.Text(want, got)
	}
}

func (c *Case) legacyLines(name string) (lines []string) {
	for _, f := range c.Fields {
		if strings.EqualFold(f[0], name) {
			lines = append(lines, f[1])
		}
	}
	return lines
}

func (c *Case) checkField(core *compare.Comparer, name string, h http.Header) {
	want, got := c.legacyLines(name), h.Values(name)
	if !slices.Equal(normalField(name, want), normalField(name, got)) && !core.ExcusesHeader([]byte(name), joinLines(want), joinLines(got)) {
		c.report(core, joinLines(want), joinLines(got))
	}
}

// report takes nil for an absent value.
func (c *Case) report(core *compare.Comparer, want, got []byte) {
	switch {
	case want == nil:
		core.Add(c.Path, compare.KindExtra, []byte(compare.Absent), got)
	case got == nil:
		core.Add(c.Path, compare.KindMissing, want, []byte(compare.Absent))
	default:
		core.Add(c.Path, compare.KindValue, want, got)
	}
}

func joinLines(lines []string) []byte {
	if lines == nil {
		return nil
	}
	return []byte(strings.Join(lines, ", "))
}

func normalField(name string, lines []string) (members []string) {
	if media, parameters, err := mime.ParseMediaType(strings.Join(lines, ",")); err == nil && name == "Content-Type" {
		charset := strings.ToLower(parameters["charset"])
		if strings.HasSuffix(media, "json") && (charset == "utf-8" || charset == "utf8") {
			charset = ""
		}
		parameters["charset"] = charset
		return []string{mime.FormatMediaType(media, parameters)}
	}
	for _, line := range lines {
		if name == "Vary" {
			line = strings.ToLower(line)
		}
		for member := range strings.SplitSeq(line, ",") {
			members = append(members, strings.TrimSpace(member))
		}
	}
	if name == "Allow" || name == "Vary" {
		slices.Sort(members)
		return slices.Compact(members)
	}
	return members
}

// checkCookie takes "name" or "name;attribute".
func (c *Case) checkCookie(core *compare.Comparer, field string, h http.Header) {
	name, attribute, _ := strings.Cut(field, ";")
	lines := [2][]string{c.legacyLines("Set-Cookie"), h.Values("Set-Cookie")}
	want, got := cookieParts(lines[0], attribute), cookieParts(lines[1], attribute)
	names := []string{name}
	if name == "*" {
		names = slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	}
	for _, name := range names {
		a, b := want[name], got[name]
		same := (a == nil) == (b == nil) && bytes.Equal(a, b) || attribute == "expires" && compare.SameTime(a, b)
		if !same && !core.ExcusesCookie([]byte(name), []byte(attribute), a, b) &&
			!core.ExcusesHeader([]byte("Set-Cookie"), joinLines(lines[0]), joinLines(lines[1])) {
			c.report(core, a, b)
		}
	}
}

// cookieParts returns, by cookie, the value of an attribute, or with none that of the cookie.
func cookieParts(lines []string, attribute string) map[string][]byte {
	values := map[string][]byte{}
	for _, line := range lines {
		name, _, _ := strings.Cut(line, "=")
		for i, part := range strings.Split(line, ";") {
			key, value, _ := strings.Cut(part, "=")
			if value = strings.TrimSpace(value); attribute == "domain" || attribute == "samesite" {
				value = strings.TrimPrefix(strings.ToLower(value), ".")
			}
			if i == 0 && attribute == "" || i > 0 && attribute != "" && strings.EqualFold(strings.TrimSpace(key), attribute) {
				values[strings.TrimSpace(name)] = []byte(value)
			}
		}
	}
	return values
}
