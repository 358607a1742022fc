package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"graft/internal/message"
)

// maxAsking bounds one provider's questions in flight. Further ones wait their turn, for as long as a question may take.
const maxAsking = 64

// Ask says how to learn who owns a session.
type Ask struct {
	// URL is "" if Path is asked of the upstream at the index Upstream.
	URL      string
	Upstream int
	Path     string
	// Subject is the field without which an answer names no one.
	Subject        string
	Cache, Timeout time.Duration
}

// Asker makes a GET request to an upstream, with the Host of the request at hand and one more field. A 200 with
// more than most bytes is an error.
type Asker interface {
	Ask(ask *Ask, credential message.Field, most int) (status int, body []byte, err error)
}

// asking lets the requests that bring one session at the same time share one question.
type asking struct {
	slots chan struct{}
	mu    sync.Mutex
	open  map[string]*question
}

type question struct {
	answered chan struct{}
	id       *Identity
	refusal  *Refusal
}

var refuseSession = invalid("the session is not logged in")

func (p *Provider) session(host []byte, from Place, credential []byte, asker Asker) (*Identity, *Refusal) {
	// The answer may depend on the host. Neither that nor a name has a space.
	var room [512]byte
	key := append(append(append(append(append(room[:0], host...), ' '), from.Name...), ' '), credential...)
	if id := p.cachedSession(key); id != nil {
		return id, nil
	}

	a, text := &p.asking, string(key)
	a.mu.Lock()
	q, shared := a.open[text]
	if !shared {
		q = &question{answered: make(chan struct{}), refusal: refuseSession}
		a.open[text] = q
	}
	a.mu.Unlock()
	if shared {
		// A question from before a logout says nothing of a request from after it.
		if <-q.answered; q.id != nil && p.service.revoked.check(q.id) != nil {
			return p.ask(from, credential, asker)
		}
		return q.id, q.refusal
	}
	defer func() {
		a.mu.Lock()
		delete(a.open, text)
		a.mu.Unlock()
		close(q.answered)
	}()
	if id := p.cachedSession(key); id != nil { // another question has just been answered
		q.id, q.refusal = id, nil
	} else if q.id, q.refusal = p.ask(from, credential, asker); q.id != nil {
		p.cache.put(key, q.id)
	}
	return q.id, q.refusal
}

func (p *Provider) cachedSession(key []byte) *Identity {
	if id := p.cache.get(key); id != nil && p.service.now().UnixMilli() < id.expires && p.service.revoked.check(id) == nil {
		return id
	}
	return nil
}

// ask puts one question. A refusal is not cached, since the same cookie may be logged in a moment later.
func (p *Provider) ask(from Place, credential []byte, asker Asker) (*Identity, *Refusal) {
	ctx, cancel := context.WithTimeout(p.service.ctx, p.Ask.Timeout)
	defer cancel()
	select {
	case p.asking.slots <- struct{}{}:
		defer func() { <-p.asking.slots }()
	case <-ctx.Done():
		return nil, unavailable(errors.New("too many questions about sessions are unanswered"))
	}
	field := message.Field{Name: []byte(from.Name), Value: credential}
	if from.Cookie {
		field = message.Field{Name: []byte("Cookie"), Value: append([]byte(from.Name+"="), credential...)}
	}
	asked := p.service.now()
	var status int
	var text []byte
	var err error
	if p.Ask.URL != "" {
		status, text, err = p.get(ctx, p.Ask.URL, http.Header{string(field.Name): {string(field.Value)}})
	} else {
		status, text, err = asker.Ask(p.Ask, field, maxDocument)
	}
	switch {
	case err != nil:
		return nil, unavailable(fmt.Errorf("asking about a session: %w", err))
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNoContent, status/100 == 3,
		status == http.StatusOK && string(bytes.TrimSpace(text)) == "null":
		return nil, refuseSession
	}
	c, err := parseClaims(text)
	if status != http.StatusOK || err != nil {
		return nil, unavailable(fmt.Errorf("asking about a session: the answer has status %d, and must be 200 with a JSON object, or 401", status))
	}
	if namesNoOne(c.find(p.Ask.Subject)) {
		return nil, refuseSession
	}
	id := p.newIdentity(c, text)
	id.digest, id.expires = digestOf(credential), asked.Add(p.Ask.Cache).UnixMilli()
	return id, nil
}

// namesNoOne reports whether a subject is one of the ways in which an application writes "nobody". Perl's false is 0.
func namesNoOne(subject any) bool {
	switch v := subject.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	}
	text, _ := scalar(subject)
	return text == "" || text == "0" || subject == false
}
