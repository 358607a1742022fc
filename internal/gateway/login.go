package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"time"

	"graft/internal/auth"
	"graft/internal/config"
	"graft/internal/events"
	"graft/internal/limit"
	"graft/internal/message"
	"graft/internal/upstream"
)

// loginCall is what an exchange knows of its login or logout. It is zeroed after each request.
type loginCall struct {
	attempt *limit.Attempt // nil once it has its outcome
	rule    *config.Login
	// sure means that a good answer is that of a login, and not of some page beside it.
	sure bool
	// held is the start of the reply's body, which was read to judge it.
	held []byte
	// added go to the client alone, and never into a comparison.
	added message.Header
	out   *config.Auth // what a logout has revoked
}

// callerAddress is the address that appendCaller writes.
func (x *exchange) callerAddress() netip.Addr {
	if !x.trusted {
		return x.peer
	}
	x.key = x.appendCaller(x.key[:0])
	address, _ := parseHop(x.key)
	return address
}

// beginLogin reports whether a request to a login route may go on.
func (x *exchange) beginLogin(g *gate) bool {
	l, req := g.Login, &x.request
	basic := l.User.Field == ""
	var content []byte
	if !basic {
		var whole bool
		var err error
		if content, whole, err = x.readBody(auth.MaxLogin); err != nil {
			x.refuseMalformed(err)
			return false
		} else if !whole {
			x.refuseAtGate(&auth.Refusal{Status: http.StatusRequestEntityTooLarge, Text: "a login must be at most 64 KB"}, "")
			return false
		}
	}
	names, refusal := l.User.Names(req, content)
	if refusal != nil {
		x.refuseAtGate(refusal, "")
		return false
	}
	// A browser asks for the form, or to be challenged, with no name. Those are no attempts.
	reads := message.IsRead(req.Method)
	if names == nil && (basic || reads && len(content) == 0) {
		return true
	}
	attempt, wait, err := x.plan.access.counters.Begin(&l.Login, names, x.callerAddress())
	if !x.hasPlace(wait, err) {
		return false
	}
	x.login.attempt, x.login.rule = attempt, l
	x.login.sure = g.Route == x.route && x.sent.readings.Settled(&g.Rule) && !x.isMethod("OPTIONS") && (basic || !reads && x.path.Len() == g.Path.Len())
	if l.ReadsReply() { // so that the reply comes whole and plain
		req.Header = req.Header.Delete(func(f *message.Field) bool {
			return message.SameVariable(f.Name, "Accept-Encoding") || message.SameVariable(f.Name, "Range")
		})
	}
	return true
}

// hasPlace takes the counters' word on an attempt, and refuses the request unless that lets it go on.
func (x *exchange) hasPlace(wait time.Duration, err error) bool {
	switch {
	case err != nil:
		x.refuseAtGate(&auth.Refusal{Status: http.StatusServiceUnavailable, Text: "logins cannot be counted now", Cause: err}, "")
	case wait > 0:
		x.refuseForNow("too many failed logins", wait)
	default:
		return true
	}
	return false
}

// judgeLogin takes the outcome of send, and counts the attempt before the client can learn of it.
func (x *exchange) judgeLogin(failure *upstream.Failure) *upstream.Failure {
	c, l := &x.login, x.login.rule
	reply := &auth.Reply{Response: &x.call.Response}
	if failure == nil && l.ReadsReply() && reply.Status >= http.StatusOK {
		content, whole, err := readUpTo(&x.call, auth.MaxReply)
		if errors.As(err, &failure) {
			failure = x.noted(failure)
		}
		c.held = content
		if err := reply.SetBody(content, whole && !x.request.IsHead()); err != nil {
			x.gateway.keepers.trouble.note(err)
		}
	}
	outcome := limit.Undecided
	if failure == nil {
		failed, succeeded := auth.Judge(reply, l.Failure, l.Success)
		if failed {
			outcome = limit.Failed
		} else if succeeded && c.sure {
			outcome = limit.Succeeded
		}
	} else if failure.Sent && failure.Fault == upstream.Caller { // leaving early must not make a guess free
		outcome = limit.Failed
	}
	if x.endLogin(outcome); outcome == limit.Succeeded && l.Issue != nil {
		x.issue(l.Issue, reply)
	}
	return failure
}

func (x *exchange) endLogin(outcome limit.Outcome) {
	a, k, attempt, l := &x.plan.access, &x.gateway.keepers, x.login.attempt, x.login.rule
	x.login.attempt = nil
	k.logins[outcome].Add(1)
	e := events.Event{Type: events.LoginFailed, Account: attempt.Account, Address: string(x.appendCaller(nil)), Host: l.Host, Route: l.Route}
	if outcome == limit.Succeeded {
		e.Type = events.LoginSucceeded
	}
	// Before the count, so that no parallel attempt's lockout is recorded ahead of this failure.
	if outcome != limit.Undecided {
		a.outbox.Record(e)
	}
	began, err := a.counters.End(attempt, outcome)
	if err != nil {
		k.trouble.note(err)
	}
	for _, lockout := range began {
		e.Type, e.Locked, e.Until, e.Account = events.LockoutStarted, lockout.Kind, lockout.Until, ""
		if lockout.Kind == limit.Account {
			e.Account = lockout.Name
		}
		a.outbox.Record(e)
	}
}

// issue leaves the reply as it is if no token can be made, since the upstream has logged its user in all the same.
func (x *exchange) issue(i *config.Issue, reply *auth.Reply) {
	claims, err := reply.Claims(i.Claims)
	var token []byte
	if err == nil {
		token, err = x.plan.access.providers[i.Auth.Index].Issue(claims)
	}
	if err != nil {
		x.gateway.keepers.trouble.note(err)
		return
	}
	for _, to := range i.To {
		f := field(to.Name, string(token))
		if to.Cookie {
			f = x.tokenCookie(to.Name, string(token), int(i.Auth.Sign.Lifetime/time.Second))
		} else if to.Name == "Authorization" {
			f = field(to.Name, "Bearer "+string(token))
		}
		x.login.added = append(x.login.added, f)
	}
	x.login.added = append(x.login.added, field("Cache-Control", "no-store"))
}

func (x *exchange) tokenCookie(name, value string, seconds int) message.Field {
	secure := x.secure || x.trusted && message.EqualFold(x.request.Header.Get("X-Forwarded-Proto"), "https")
	cookie := http.Cookie{Name: name, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode}
	return field("Set-Cookie", cookie.String())
}

// respondToLogin is client.Respond, with the fields that a login or a logout adds.
func (x *exchange) respondToLogin(resp *message.Response, last bool) {
	own := len(resp.Header)
	resp.Header = append(resp.Header, x.login.added...)
	if a := x.login.out; a != nil && a.Sign != nil {
		for _, from := range a.From {
			if from.Cookie {
				resp.Header = append(resp.Header, x.tokenCookie(from.Name, "", -1))
			}
		}
	}
	x.client.Respond(resp, last)
	resp.Header = resp.Header[:own]
}

// leave ends a request's stay, and lets go of what it holds.
func (x *exchange) leave() {
	if x.login.attempt != nil {
		x.endLogin(limit.Undecided)
	}
	x.login = loginCall{}
}
