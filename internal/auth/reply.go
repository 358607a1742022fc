package auth

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"graft/internal/message"
)

// MaxReply is how much of the reply to a login is read before it is judged.
const MaxReply = maxDocument

// Reply is the upstream's answer to a login.
type Reply struct {
	*message.Response
	// Body is nil if it was not wanted.
	Body []byte
	// partial means that the body was wanted and could not be read whole.
	partial bool
}

// SetBody takes the body as it was sent. Some applications use gzip even when they are not offered it.
func (r *Reply) SetBody(content []byte, whole bool) error {
	r.Body, r.partial = content, !whole
	coding := r.Header.Get("Content-Encoding")
	if len(content) == 0 || len(coding) == 0 || message.EqualFold(coding, "identity") {
		return nil
	}
	plain, err := gzip.NewReader(bytes.NewReader(content))
	if err == nil {
		r.Body, err = readDocument(plain)
	}
	if err != nil {
		r.partial = true
		return fmt.Errorf("the reply to a login is coded as %.20q, and cannot be read: %w", coding, err)
	}
	return nil
}

// Pattern is how a reply shows that a login failed, or succeeded. All its parts must hold.
type Pattern struct {
	// Status has codes such as 401, and classes as their first digit.
	Status []int
	// Location is the path that a redirect leads to, and what its query must contain.
	Location *url.URL
	// Body is text that the body contains.
	Body string
	JSON []Wanted
	// Cookie is the name of one that is set.
	Cookie string
}

// ReadsBody may be called on nil.
func (p *Pattern) ReadsBody() bool { return p != nil && (p.Body != "" || p.JSON != nil) }

func (p *Pattern) shows(r *Reply) bool {
	if p.Status != nil && !slices.Contains(p.Status, r.Status) && !slices.Contains(p.Status, r.Status/100) || !bytes.Contains(r.Body, []byte(p.Body)) {
		return false
	}
	if p.Location != nil {
		// Only the path is compared whole: a failure'p "/login?next=/home" is not a success'p "/home".
		field := r.Header.Get("Location")
		to, err := url.Parse(string(field))
		if field == nil || err != nil || strings.Trim(to.Path, "/") != strings.Trim(p.Location.Path, "/") || !strings.Contains(to.RawQuery, p.Location.RawQuery) {
			return false
		}
	}
	if p.JSON != nil {
		fields, _ := parseClaims(r.Body)
		if slices.ContainsFunc(p.JSON, func(w Wanted) bool { return !w.in(fields) }) {
			return false
		}
	}
	return p.Cookie == "" || slices.ContainsFunc(r.Header, func(f message.Field) bool {
		return f.Is("Set-Cookie") && setsCookie(string(f.Value), p.Cookie)
	})
}

// setsCookie reports whether a Set-Cookie line gives a cookie a value, and does not delete it (RFC 6265, section 5.3).
func setsCookie(line, name string) bool {
	pair, attributes, _ := strings.Cut(line, ";")
	given, value, _ := strings.Cut(pair, "=")
	if strings.TrimSpace(given) != name || strings.Trim(value, "\" \t") == "" {
		return false
	}
	// net/http refuses values that browsers take, such as those in which Python writes a comma as \054.
	cookie, err := http.ParseSetCookie("a=b;" + attributes)
	return err == nil && (cookie.MaxAge > 0 || cookie.MaxAge == 0 && (cookie.Expires.IsZero() || cookie.Expires.After(time.Now())))
}

// Judge says whether a login failed or succeeded. Either pattern may be nil. A server's error is neither, unless failure says so.
func Judge(r *Reply, failure, success *Pattern) (failed, succeeded bool) {
	switch {
	case failure != nil && failure.shows(r):
		return true, false
	case r.Status >= http.StatusInternalServerError:
		return false, false
	case r.partial && failure.ReadsBody(), r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		return true, false
	case success == nil:
		return false, r.Status < http.StatusBadRequest
	case success.shows(r):
		return false, true
	}
	return failure == nil && r.Status != http.StatusTooManyRequests, false
}

// Source is where the reply to a login has the value of a claim.
type Source struct {
	Claim string
	// Name is that of a header, or else of a field of the JSON body.
	Header bool
	Name   string
}

// Claims returns those that a reply has. It must have the subject.
func (r *Reply) Claims(sources []Source) (map[string]any, error) {
	fields, _ := parseClaims(r.Body)
	found := map[string]any{}
	for _, s := range sources {
		value := fields.find(s.Name)
		if s.Header {
			if value = nil; r.Header.Get(s.Name) != nil {
				value = string(r.Header.Get(s.Name))
			}
		}
		if s.Claim == "sub" { // which is always text (RFC 7519, section 4.1.2)
			text, _ := scalar(value)
			if _, truth := value.(bool); text == "" || truth {
				return nil, fmt.Errorf("the reply to a login has no %s to be the token's sub", s.Name)
			}
			value = text
		}
		if value != nil {
			found[s.Claim] = value
		}
	}
	if found["sub"] == nil {
		return nil, errors.New("a token needs a sub")
	}
	return found, nil
}
