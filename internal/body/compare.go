// Package body compares two HTTP replies to one request, and makes the samples that are stored when they differ.
//
// A comparison goes in this order:
//
//  1. Status. If it differs, nothing else is reported.
//  2. Headers, then trailers.
//  3. The body: its content coding is undone, and it is read by its structure, as text or as bytes.
//
// A function's call is compared as such a pair too (function.go).
//
// Secrets are sought only once a difference has to be shown. Nothing that leaves the package holds one.
package body

import (
	"bytes"
	"errors"
	"strconv"

	"graft/internal/compare"
	"graft/internal/message"
)

// ErrTooLarge means that the bodies may or may not agree: one is over MaxKept and a hash cannot settle it, or has too
// many values.
var ErrTooLarge = errors.New("body is too large to compare")

// Pair is a request and the two replies to it.
type Pair struct {
	// Request is as sent upstream, without the mark.
	Request     message.Request
	RequestBody []byte
	// Route is the route's path as configured, such as /prices/{id}.
	Route string
	// Segments returns the raw values of the route's {name} segments. It may be nil.
	Segments func(name string) [][]byte
	// Mark is the name of a header with the value 1 that only one side got, or "". Its echo is no mismatch.
	Mark string
	// Added names the request's fields that graft set, so that their echo is no mismatch either.
	Added []string
	// Secrets are values in the request that only an earlier one shows to be secret.
	Secrets [][]byte
	// Schema names the fields of protobuf bodies. It may be nil.
	Schema     *Schema
	Legacy, Go Capture
	// Function is nil for a request.
	Function *Function
}

func (p *Pair) sides() [2]*Capture { return [2]*Capture{&p.Legacy, &p.Go} }

// MarkValue is the value of the header that Pair.Mark names.
var MarkValue = []byte("1")

func (p *Pair) appendAdded(added []compare.Added) []compare.Added {
	if p.Mark != "" {
		added = append(added, compare.Added{Name: p.Mark, Value: MarkValue})
	}
	for _, name := range p.Added {
		if value := p.Request.Header.Get(name); len(value) > 0 {
			added = append(added, compare.Added{Name: name, Value: value})
		}
	}
	return added
}

// Comparer compares pairs. The zero Comparer is ready. It serves one goroutine at a time, must not be copied after
// its first use, and once warm allocates nothing for a pair that agrees as sent, as JSON or as text.
type Comparer struct {
	core    compare.Comparer
	headers headerScratch
	added   []compare.Added
	// secrets also holds the decoded bodies, which both comparing and redacting need.
	secrets secrets
}

// Compare returns one redacted Difference for each cause of mismatch, or nil if the replies agree. The slice is the
// caller's. Rules and r may be nil, for the defaults. The only error is ErrTooLarge.
func (c *Comparer) Compare(p *Pair, rules *compare.Rules, r *Redactor) ([]compare.Difference, error) {
	c.secrets.begin(r, p)
	defer c.secrets.end()
	if p.Function.apart() {
		return c.endings(p), nil
	}
	return c.compare(p, rules, &compare.Call{Counted: true})
}

// compare is Compare once the secrets have begun. It fills in the rest of call.
func (c *Comparer) compare(p *Pair, rules *compare.Rules, call *compare.Call) ([]compare.Difference, error) {
	if p.Legacy.Head.Status != p.Go.Head.Status {
		return statusDifference(p.Legacy.Head.Status, p.Go.Head.Status), nil
	}
	c.compareHeads(p, rules, call, &c.secrets)
	var err error
	if !p.Request.IsHead() && (call.Stored || !sameRaw(p)) && !c.core.IgnoresBody() {
		err = c.compareBodies(c.secrets.reply(0), c.secrets.reply(1))
	}
	if differences := c.core.End(); err == nil {
		return differences, nil
	}
	return nil, err
}

// statusDifference puts both codes in the kind, since each pair of them is a cause of its own.
func statusDifference(legacy, port int) []compare.Difference {
	a, b := strconv.Itoa(legacy), strconv.Itoa(port)
	return []compare.Difference{{Path: "status", Kind: a + "-vs-" + b, Legacy: a, Go: b}}
}

func (c *Comparer) compareHeads(p *Pair, rules *compare.Rules, call *compare.Call, censor headerCensor) {
	c.added = p.appendAdded(c.added[:0])
	call.Status, call.Method, call.Route, call.Added, call.Censor = p.Legacy.Head.Status, p.Request.Method, p.Route, c.added, censor
	c.core.Begin(rules, *call)
	c.compareFields("header:", p.Legacy.Head.Header, p.Go.Head.Header, censor)
	if len(p.Legacy.trailer.Header)+len(p.Go.trailer.Header) > 0 {
		c.compareFields("trailer:", p.Legacy.trailer.Header, p.Go.trailer.Header, censor)
	}
}

// sameRaw is the fast path. It is sound because no rule makes identical values differ.
func sameRaw(p *Pair) bool {
	a, b := &p.Legacy, &p.Go
	if a.size != b.size || !bytes.Equal(a.kept, b.kept) || !a.whole() && a.hash.Sum64() != b.hash.Sum64() {
		return false
	}
	return a.size == 0 || codingsOf(a.Head.Header) == codingsOf(b.Head.Header)
}

func (c *Comparer) compareBodies(a, b *content) error {
	kind := compare.KindBytes
	switch {
	case a.format == Corrupt || b.format == Corrupt:
		kind = compare.KindCorrupt
	case (a.format == Coded || b.format == Coded) && a.codings != b.codings:
		kind = compare.KindCoding
	case a.large || b.large:
		if a.codings.any() || b.codings.any() || a.format == JSON || b.format == JSON || a.format.viewed() || b.format.viewed() ||
			c.core.TrimsBody() {
			return ErrTooLarge
		}
	case a.alike(b):
		c.core.Values(a.tree.Root(), b.tree.Root())
		return nil
	case (a.crowded || b.crowded) && !a.sameBytes(b):
		return ErrTooLarge
	case a.format.readable() && b.format.readable():
		c.core.Text(a.data, b.data)
		return nil
	case a.sameBytes(b):
		return nil
	}
	c.core.Watch("$", kind, a.data, b.data)
	c.core.Add("$", kind, a.describe(), b.describe())
	return nil
}
