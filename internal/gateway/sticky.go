package gateway

import (
	"bytes"
	"net/http"

	"graft/internal/message"
)

// stickyCookie holds the id of the instance that has a client's session.
const stickyCookie = "__VCAP_ID__"

// isSessionCookie reports whether a cookie is one of those by which applications keep a session.
func (x *exchange) isSessionCookie(name []byte) bool {
	bare := bytes.TrimPrefix(name, []byte("__Host-"))
	for _, session := range x.plan.NATS.StickyCookies {
		if string(name) == session || string(bare) == session {
			return true
		}
	}
	return false
}

// followSticky prefers the instance that a request names, if it has a session too.
func (x *exchange) followSticky() {
	var instance []byte
	session := false
	for name, value := range x.request.Header.Cookies() {
		if string(name) != stickyCookie {
			session = session || x.isSessionCookie(name)
		} else if instance == nil { // a browser sends the one with the longest path first
			instance = bytes.Trim(value, `"`)
		}
	}
	if !session || len(instance) == 0 {
		return
	}
	c := &x.registered
	c.stuckTo = instance
	for i, e := range c.members {
		if e.Instance() == string(instance) {
			x.options.Prefer = i + 1
			return
		}
	}
}

// setSticky ties the client to the instance that answered, if that began a session or took one over. The cookie gets
// the session cookie's attributes, so that the two are sent and forgotten together.
func (x *exchange) setSticky(resp *message.Response) {
	c := &x.registered
	var session []byte
	for i := range resp.Header {
		if f := &resp.Header[i]; f.Is("Set-Cookie") {
			name, _, _ := bytes.Cut(f.Value, []byte("="))
			if name = message.Trim(name); string(name) == stickyCookie {
				return
			} else if x.isSessionCookie(name) {
				session = f.Value // the last, as a new session may follow the deletion of an old one
			}
		}
	}
	moved := c.stuckTo != nil && !bytes.Equal(c.stuckTo, c.instance)
	if len(c.instance) == 0 || session == nil && !moved {
		return
	}
	cookie := http.Cookie{Name: stickyCookie, Value: string(c.instance), Path: c.route.Path(), HttpOnly: true}
	if n := len(cookie.Path); n <= len(x.rawPath) && message.EqualFold(x.rawPath[:n], cookie.Path) {
		cookie.Path = string(x.rawPath[:n]) // routes ignore case, and browsers do not
	}
	if cookie.Valid() != nil {
		return
	}
	// Only the attributes are parsed, since applications set values that net/http would turn down.
	_, attributes, _ := bytes.Cut(session, []byte(";"))
	if from, err := http.ParseSetCookie("a=b;" + string(attributes)); err == nil {
		cookie.Secure, cookie.SameSite, cookie.Partitioned = from.Secure, from.SameSite, from.Partitioned
		cookie.Expires, cookie.MaxAge = from.Expires, from.MaxAge
	}
	cookie.Secure = cookie.Secure || x.plan.NATS.SecureCookies
	resp.Header = append(resp.Header, field("Set-Cookie", cookie.String()))
}
