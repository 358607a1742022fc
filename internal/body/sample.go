package body

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"graft/internal/body/view"
	"graft/internal/compare"
	"graft/internal/message"
)

const (
	// maxSampleBody is the longest body that a sample keeps.
	maxSampleBody = 128 << 10
	// maxShrunk is the most JSON that DropBodies leaves.
	maxShrunk = 16 << 10
)

// Sample is a mismatch as it is stored and shown. It holds no secret.
type Sample struct {
	// Function is set for a function's call, of which Target is the name and Body the arguments.
	Function *Function `json:"function,omitempty"`

	Method  string  `json:"method"`
	Target  Text    `json:"target"`
	Host    Text    `json:"host,omitempty"`
	Headers []Field `json:"headers,omitempty"`
	Body    Body    `json:"body,omitzero"`
	Route   string  `json:"route,omitempty"`
	// Mark and Added are as in Pair.
	Mark  string   `json:"mark,omitempty"`
	Added []string `json:"added,omitempty"`

	Legacy      Reply                `json:"legacy"`
	Go          Reply                `json:"go"`
	Differences []compare.Difference `json:"differences"`
	// Shortened means that DropBodies had to cut more than the bodies.
	Shortened bool `json:"shortened,omitempty"`
}

// Reply is one side's answer in a Sample.
type Reply struct {
	Status   int     `json:"status"`
	Headers  []Field `json:"headers,omitempty"`
	Body     Body    `json:"body,omitzero"`
	Trailers []Field `json:"trailers,omitempty"`
}

// Field is a header or trailer line in a Sample.
type Field struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
}

// Body is a body in a Sample, with its content coding undone. The zero Body is an empty one.
type Body struct {
	Format Format `json:"format,omitempty"`
	// Size is the length before redaction.
	Size int64 `json:"size,omitempty"`
	// Text is the body. One that is not text is kept only for a request, and only if it has a View with no secret.
	Text Text `json:"text,omitempty"`
	// View is the JSON through which a body in another format was compared. Named means that a schema made it.
	View  Text `json:"view,omitempty"`
	Named bool `json:"named,omitempty"`
	// SHA256 is set for a body that is compared as bytes, or against one that is.
	SHA256 string `json:"sha256,omitempty"`
	// Dropped means that the body was too large to keep, or that DropBodies removed it.
	Dropped bool `json:"dropped,omitempty"`
}

// Text is any bytes. In JSON it is a string if it is valid UTF-8, and otherwise {"base64": "..."}.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return compare.AppendQuoted(nil, []byte(t)), nil
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := json.Unmarshal(data, &encoded)
	*t = Text(encoded.Base64)
	return err
}

// Sample returns a redacted record of the pair, which shares no memory with it. Diffs is what Compare returned.
func (r *Redactor) Sample(p *Pair, diffs []compare.Difference) *Sample {
	s := secretsPool.Get().(*secrets)
	defer secretsPool.Put(s)
	s.begin(r, p)
	defer s.end()
	s.Prepare()
	s.labels = newLabels()

	sample := &Sample{
		Method:      string(p.Request.Method),
		Target:      Text(s.appendTarget(nil)),
		Host:        Text(s.appendClean(nil, p.Request.Host, inKeys)),
		Headers:     s.fields(p.Request.Header),
		Body:        s.body(&s.bodies[requestBody], false),
		Route:       p.Route,
		Mark:        p.Mark,
		Added:       slices.Clone(p.Added),
		Differences: slices.Clone(diffs),
	}
	asBytes := !s.reply(0).format.readable() || !s.reply(1).format.readable()
	for side, reply := range sample.sides() {
		capture := p.sides()[side]
		*reply = Reply{
			Status:   capture.Head.Status,
			Headers:  s.fields(capture.Head.Header),
			Body:     s.body(s.reply(side), asBytes && s.reply(0).sameBytes(s.reply(1))),
			Trailers: s.fields(capture.trailer.Header),
		}
	}
	if p.Function != nil { // its headers only made the bodies JSON
		sample.Function, sample.Target = p.Function, Text(p.Function.Name)
		sample.Headers, sample.Legacy.Headers, sample.Go.Headers = nil, nil, nil
	}
	return sample
}

// Marshal returns the JSON to store. If brief, it calls DropBodies first.
func (s *Sample) Marshal(brief bool) []byte {
	if brief {
		s.DropBodies()
	}
	text, err := json.Marshal(s)
	if err != nil {
		panic(err) // a Sample is made to be marshalled
	}
	return text
}

func (s *Sample) sides() [2]*Reply { return [2]*Reply{&s.Legacy, &s.Go} }

func (s *secrets) fields(h message.Header) (fields []Field) {
	for i := range h {
		fields = append(fields, Field{string(s.appendClean(nil, h[i].Name, inKeys)), Text(s.appendField(nil, &h[i]))})
	}
	return fields
}

// body hashes a text only when told to, since the hash of a known text gives away a short secret inside it.
func (s *secrets) body(c *content, hashed bool) Body {
	if c.size == 0 && !c.format.numbered() {
		return Body{}
	}
	viewed := c.format.viewed() && c.parse() && c.viewed
	b := Body{Format: c.format, Size: c.size, Named: c.named()}
	b.Dropped = c.large || (c.format.readable() || viewed) && c.size > maxSampleBody || viewed && len(c.view.JSON) > 4*maxSampleBody
	if !c.large && (hashed || !c.format.readable() && !viewed) {
		b.SHA256 = c.sha256()
	}
	isRequest := c == &s.bodies[requestBody]
	if b.Dropped {
		return b
	}
	if viewed && (!isRequest || !c.format.readable()) {
		b.View = Text(s.appendJSON(nil, &c.tree, c.view.JSON))
	}
	if c.format.readable() {
		b.Text = Text(s.appendBody(nil, c))
	} else if s.spans = s.spans[:0]; viewed && isRequest && string(b.View) == string(c.view.JSON) && len(s.find(c.data, inValues)) == 0 {
		b.Text = Text(c.data)
	}
	return b
}

// restore makes c the body as it was compared, with each text passed through read.
func (b *Body) restore(c *content, h message.Header, read func([]byte) []byte) {
	if c.loaded, c.format = true, Plain; b.Format == "" {
		return
	}
	c.format, c.codings, c.size, c.sum, c.data = b.Format, codingsOf(h), b.Size, b.SHA256, read([]byte(b.Text))
	if b.View != "" {
		c.view = view.View{JSON: read([]byte(b.View))}
		c.parseView(b.Named)
	} else if b.Format.viewed() {
		// It had no view, and must not gain one by being redacted.
		c.parsed, c.valid = true, b.Format.spanned() && c.tree.ParseJSON(c.source()) == nil
	}
}

// Recompare compares the stored replies under other rules. It is not ok if a reply's body was not kept. A rule with
// `within` cannot see how far apart two redacted values were, and takes them to be far.
func (s *Sample) Recompare(rules *compare.Rules) (diffs []compare.Difference, ok bool) {
	return s.recompare(rules, new(compare.Call))
}

func (s *Sample) recompare(rules *compare.Rules, call *compare.Call) (diffs []compare.Difference, ok bool) {
	if s.Function.apart() {
		return s.Differences, true
	}
	if s.Shortened || s.Legacy.Body.Dropped || s.Go.Body.Dropped {
		return nil, false
	}
	if s.Legacy.Status != s.Go.Status {
		return statusDifference(s.Legacy.Status, s.Go.Status), true
	}
	p := Pair{
		Request: message.Request{Method: []byte(s.Method), Header: restore(s.Headers, withStandIns)},
		Route:   s.Route, Mark: s.Mark, Added: s.Added,
	}
	var bodies [2]content
	for side, reply := range s.sides() {
		capture, b, read := p.sides()[side], &reply.Body, withStandIns
		if call.Stored && side == 0 {
			read = bytes.Clone
		}
		capture.Head = message.Response{Status: reply.Status, Header: restore(reply.Headers, read)}
		capture.trailer.Header = restore(reply.Trailers, read)
		b.restore(&bodies[side], capture.Head.Header, read)
	}
	var c Comparer
	c.compareHeads(&p, rules, call, stored{})
	a, b := &bodies[0], &bodies[1]
	if same := a.sum != "" && a.sum == b.sum && a.codings == b.codings; !same && !c.core.IgnoresBody() {
		if c.compareBodies(a, b) != nil {
			return nil, false
		}
	}
	// The stored displays show placeholders, where the new ones would show stand-ins.
	diffs = c.core.End()
	for i, d := range diffs {
		if k := slices.IndexFunc(s.Differences, func(e compare.Difference) bool {
			return e.Path == d.Path && e.Kind == d.Kind
		}); k >= 0 && strings.Contains(s.Differences[k].Legacy+s.Differences[k].Go, placeholderStart) {
			diffs[i] = s.Differences[k]
		}
	}
	return diffs, true
}

func restore(fields []Field, read func([]byte) []byte) (h message.Header) {
	for _, f := range fields {
		h = append(h, message.Field{Name: []byte(f.Name), Value: read([]byte(f.Value))})
	}
	return h
}

// DropBodies shrinks the sample to at most 16 KB of JSON. If removing the bodies is not enough, it cuts long values
// and the ends of lists too.
func (s *Sample) DropBodies() {
	for _, b := range [...]*Body{&s.Body, &s.Legacy.Body, &s.Go.Body} {
		if b.Text != "" || b.View != "" {
			b.Text, b.View, b.Dropped = "", "", true
		}
	}
	lists := [...]*[]Field{&s.Headers, &s.Legacy.Headers, &s.Go.Headers, &s.Legacy.Trailers, &s.Go.Trailers}
	for limit := 2048; limit >= 16; limit /= 2 {
		if encoded, err := json.Marshal(s); err == nil && len(encoded) <= maxShrunk {
			return
		}
		s.Shortened = true
		s.Method, s.Route, s.Mark = cut(s.Method, limit), cut(s.Route, limit), cut(s.Mark, limit)
		s.Target, s.Host = cut(s.Target, 2*limit), cut(s.Host, limit)
		s.Differences = s.Differences[:min(len(s.Differences), limit/16)]
		for _, list := range lists {
			*list = (*list)[:min(len(*list), limit/16)]
			for i, f := range *list {
				(*list)[i] = Field{cut(f.Name, limit), cut(f.Value, limit)}
			}
		}
	}
}

func cut[T ~string](text T, limit int) T {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "…"
}
