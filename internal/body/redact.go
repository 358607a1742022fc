package body

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"graft/internal/compare"
	"graft/internal/message"
)

// Redaction names something to remove, beside credentials and cookies. Exactly one field is set.
type Redaction struct {
	// Path selects fields of bodies, in requests and in replies.
	Path   string `json:"path,omitempty"`
	Header string `json:"header,omitempty"`
	// Query names a query parameter or a form field.
	Query string `json:"query,omitempty"`
	// Segment is the name of a {name} in a route's path.
	Segment string `json:"segment,omitempty"`
}

// Check reports what is wrong with the entry.
func (r Redaction) Check() error {
	switch only := cmp.Or(r.Path, r.Header, r.Query, r.Segment); {
	case only == "" || only != r.Path+r.Header+r.Query+r.Segment:
		return errors.New("a redact entry takes exactly one of path, header, query and segment")
	case r.Path != "":
		_, err := compare.ParsePaths(r.Path)
		return err
	case r.Header != "" && !message.IsToken(r.Header):
		return fmt.Errorf("header %q is not a header name", r.Header)
	case strings.ContainsAny(r.Query, message.NotInName):
		return fmt.Errorf("query %q must be one bare name, with none of %s", r.Query, message.NotInName)
	case strings.ContainsAny(r.Segment, "{}/"):
		return fmt.Errorf("segment %q must be a bare name: id for the route /users/{id}", r.Segment)
	}
	return nil
}

// Redactor knows what is secret. It is immutable, and nil removes only credentials and cookies.
type Redactor struct {
	paths    *compare.Paths
	segments []string
	// headers and fields are the names whose values are secret in a header, and in text such as a query. Fields
	// has the last key of each path too, for bodies that are not valid JSON.
	headers, fields []string
	// nameless means that some path has no key by which to find its field in such a body.
	nameless bool
	// byName means that some path ends in a name, which protobuf without a schema does not have.
	byName      bool
	fingerprint string
}

var defaults Redactor

// NewRedactor checks the entries and prepares them for use.
func NewRedactor(entries []Redaction) (*Redactor, error) {
	r := new(Redactor)
	var paths, written []string
	for i, e := range entries {
		if err := e.Check(); err != nil {
			return nil, fmt.Errorf("redact entry %d: %w", i+1, err)
		}
		written = append(written, fmt.Sprintf("%q", e))
		switch {
		case e.Path != "":
			paths = append(paths, e.Path)
		case e.Header != "":
			r.headers = append(r.headers, e.Header)
		case e.Query != "":
			r.fields = append(r.fields, e.Query)
		default:
			r.segments = append(r.segments, e.Segment)
		}
	}
	if slices.Sort(written); len(written) > 0 {
		r.fingerprint = fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(written, ""))))
	}
	r.fields = append(r.fields, r.headers...)
	if len(paths) > 0 {
		var err error
		if r.paths, err = compare.ParsePaths(paths...); err != nil {
			return nil, err
		}
		names := r.paths.LastNames()
		r.nameless = slices.Contains(names, "")
		for _, name := range names {
			r.fields = append(r.fields, strings.TrimPrefix(name, "@"))
			r.byName = r.byName || strings.Trim(name, "0123456789") != ""
		}
	}
	return r, nil
}

// Fingerprint is equal for the same entries in any order, and "" for none.
func (r *Redactor) Fingerprint() string {
	if r == nil {
		return ""
	}
	return r.fingerprint
}

var secretsPool = sync.Pool{New: func() any { return new(secrets) }}

// maxGlance is how much of each body FindSecret reads, since a client is waiting.
const maxGlance = 64 << 10

// FindSecret sets secret[i] if text(i), such as a segment of the path, holds a secret of the pair. The replies may be
// empty.
func (r *Redactor) FindSecret(p *Pair, secret []bool, text func(i int) []byte) {
	s := secretsPool.Get().(*secrets)
	defer secretsPool.Put(s)
	s.begin(r, p)
	defer s.end()
	s.glance = true
	s.Prepare()
	for i := range secret {
		secret[i] = s.isSecretSegment(text(i)) || s.SecretKey(text(i))
	}
}

func (r *Redactor) secretHeader(name []byte) bool {
	return isCredential(name) || isAmong(name, r.headers)
}

// secretField reports whether a name in a query, a form or loose text has a secret value.
func (r *Redactor) secretField(name []byte) bool {
	if isCredential(name) || isAmong(name, r.fields) {
		return true
	}
	// Forms nest as user[card], and list as card[].
	name = bytes.TrimRight(name, "[]")
	return len(r.fields) > 0 && isAmong(name[bytes.LastIndexAny(name, "[.")+1:], r.fields)
}

// isQueryCredential knows the names that are a credential's in a query or a form, and too common elsewhere.
func isQueryCredential(name []byte) bool {
	is := func(want string) bool { return message.EqualFold(name, want) }
	return is("key") || is("sig") || is("session") || is("sid")
}

// isPluralCredential leaves out "cookies", whose values are sought with more care than others.
func isPluralCredential(name []byte) bool {
	return hasSuffixFold(name, "s") && !hasSuffixFold(name, "cookies") && isOneCredential(name[:len(name)-1])
}

func isCredential(name []byte) bool { return isOneCredential(name) || isPluralCredential(name) }

func isAmong(name []byte, names []string) bool {
	if len(names) > 0 && hasPrefixFold(name, "HTTP_") && isAmong(name[len("HTTP_"):], names) {
		return true
	}
	return slices.ContainsFunc(names, func(n string) bool { return n != "" && message.SameVariable(name, n) })
}

// credentialEndings has, under its last letter, each ending that makes a name a credential's.
var credentialEndings = func() (table [26][]string) {
	for _, ending := range strings.Fields(`authorization cookie token secret password passwd passphrase
		passwordconfirmation passwordconfirm passwordhash apikey accesskey secretkey privatekey authkey sessionkey
		subscriptionkey sessionid sessid csrf xsrf jwt signature credential credentials assertion`) {
		last := ending[len(ending)-1] - 'a'
		table[last] = append(table[last], ending)
	}
	return table
}()

// isOneCredential goes by the letters of a name alone, so that X-Api-Key, api_key, apiKey and password2 all count.
func isOneCredential(name []byte) bool {
	var buffer [24]byte
	at := len(buffer)
	for i := len(name) - 1; i >= 0 && at > 0; i-- {
		if isLetter(name[i]) {
			at--
			buffer[at] = name[i] | 0x20
		}
	}
	letters := buffer[at:]
	switch string(letters) {
	case "":
		return false
	case "pwd", "pass", "otp", "auth", "xauth":
		return true
	}
	for _, ending := range credentialEndings[letters[len(letters)-1]-'a'] {
		if n := len(letters) - len(ending); n >= 0 && string(letters[n:]) == ending {
			return !hasPrefixFold(name, "Access-Control-")
		}
	}
	return false
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
func isDigit(c byte) bool  { return c-'0' <= 9 }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
