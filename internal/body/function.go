package body

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"graft/internal/compare"
	"graft/internal/message"
)

// A function's call is a Pair too: its arguments are the request's body, and each answer is a body of JSON. There is no
// method, status or route, so a rule with `when` never applies.

// Ending is how one side ended a function's call. Endings are stored, so they never change.
type Ending string

// The endings. But for a result, the answer is an object whose one member has the ending's name.
const (
	Result    Ending = "result"
	Exception Ending = "exception"
	// Unfit is a result of legacy's, or on Go's side the arguments, that Go's types cannot hold.
	Unfit Ending = "unfit"
	// Failure is a panic, a crash or a hang.
	Failure Ending = "failure"
)

// Function is what a Pair or a Sample has beside the bodies, if it is of a function's call.
type Function struct {
	Name   string `json:"name"`
	Legacy Ending `json:"legacy"`
	Go     Ending `json:"go"`
	// Form is what a binding needs in order to run the call again. It holds no data of the caller's.
	Form json.RawMessage `json:"form,omitempty"`
}

// apart reports whether the endings, and not the bodies, are the mismatch. F may be nil.
func (f *Function) apart() bool { return f != nil && (f.Legacy != f.Go || f.Go == Unfit) }

// Answer is one side's answer to a function's call.
type Answer struct {
	Ending Ending
	// Value is the JSON of a result or an exception, or the plain text of another ending.
	Value []byte
}

var jsonHead = message.Response{Header: message.Header{{Name: []byte("Content-Type"), Value: []byte("application/json")}}}

// SetCall makes p a function's call. It borrows the arguments and the form.
func (p *Pair) SetCall(name string, arguments, form []byte, legacy, port Answer, r *Redactor) {
	p.Function = &Function{Name: name, Legacy: legacy.Ending, Go: port.Ending, Form: form}
	p.Request.Header, p.RequestBody = jsonHead.Header, arguments
	p.Legacy.answer(legacy, r)
	p.Go.answer(port, r)
}

func (c *Capture) answer(a Answer, r *Redactor) {
	c.Reset(&jsonHead)
	if a.Ending == Result {
		c.Write(a.Value)
		return
	}
	if a.Ending == Unfit && cmp.Or(r, &defaults).mayQuoteSecret(a.Value) {
		a.Value = withoutData(a.Value)
	}
	if a.Ending != Exception {
		a.Value = compare.AppendQuoted(nil, bytes.ToValidUTF8(a.Value[:min(len(a.Value), maxReason)], []byte("\uFFFD")))
	}
	c.Write([]byte(`{"` + a.Ending + `":`))
	c.Write(a.Value)
	c.Write([]byte("}"))
}

// maxReason is how much is kept of why a side failed, and maxShown how much of that a Difference has.
const (
	maxReason = 8 << 10
	maxShown  = 200
)

// mayQuoteSecret is for the text of a value that does not fit. No path can be applied to that, and a part that was cut
// short can be known neither by its name nor by its value.
func (r *Redactor) mayQuoteSecret(text []byte) bool {
	for word := range bytes.FieldsFuncSeq(text, func(c rune) bool { return c < 0x80 && !isAlnum(byte(c)) && c != '_' && c != '-' }) {
		if r.secretField(word) {
			return true
		}
	}
	named := func(field string) bool { return bytes.Contains(text, []byte(field)) }
	for _, field := range r.fields {
		if named(field) {
			return true
		}
	}
	return r.nameless || named("...")
}

var (
	quotedValue = regexp.MustCompile(`(?s), not ["'].*`)
	quotedData  = regexp.MustCompile(`(?s)["'](.*["']|.*)`)
	numberData  = regexp.MustCompile(`-?\b[0-9][0-9.e+]*`)
)

// withoutData leaves of such a text what all calls with the same fault share.
func withoutData(text []byte) []byte {
	text = quotedValue.ReplaceAll(text, []byte(", not that text"))
	return numberData.ReplaceAll(quotedData.ReplaceAll(text, []byte("*")), []byte("*"))
}

// endings is the one difference of a call whose sides ended apart, as a status is of replies.
func (c *Comparer) endings(p *Pair) []compare.Difference {
	s, f := &c.secrets, p.Function
	s.Prepare()
	d := compare.Difference{Path: "$", Kind: string(f.Legacy + "-vs-" + f.Go)}
	for side, shown := range [...]*string{&d.Legacy, &d.Go} {
		ending, answer := [...]Ending{f.Legacy, f.Go}[side], s.reply(side)
		if answer.large || answer.size > maxSampleBody {
			*shown = "(a large " + string(ending) + ")"
			continue
		}
		text := s.appendBody(nil, answer)
		var reasons map[Ending]string
		if (ending == Unfit || ending == Failure) && json.Unmarshal(text, &reasons) == nil {
			text = []byte(reasons[ending])
		}
		if ending == Unfit {
			d.Path, d.Kind = oneLine(withoutData(text)), string(Unfit)
			if !strings.HasPrefix(d.Path, [...]string{"result", "argument"}[side]) {
				d.Path = [...]string{"result: ", "arguments: "}[side] + d.Path
			}
		}
		*shown = oneLine(text)
	}
	return []compare.Difference{d}
}

func oneLine(text []byte) string {
	return strings.Join(strings.Fields(cut(string(text), maxShown)), " ")
}

// Arguments returns those of a function's sample with what was supplied put back, and whether any is still redacted.
func (s *Sample) Arguments(given Supplied) (arguments []byte, missing bool) {
	p, _ := s.Pair(given)
	return p.RequestBody, hasPlaceholder(p.RequestBody)
}

// ReplayCall is Replay for a function's sample, given Go's new answer to its Arguments.
func (c *Comparer) ReplayCall(s *Sample, port Answer, given Supplied, age time.Duration, rules *compare.Rules, r *Redactor) ([]compare.Difference, error) {
	var p Pair
	arguments, _ := s.Arguments(given)
	p.SetCall(s.Function.Name, arguments, nil, Answer{Result, []byte(s.Legacy.Body.Text)}, port, r)
	if p.Function.Legacy = s.Function.Legacy; !p.Function.apart() {
		return c.Replay(s, &p, given, age, rules, r)
	}
	c.secrets.begin(r, &p)
	defer c.secrets.end()
	for name, value := range given.Values {
		c.secrets.supplied = append(c.secrets.supplied, message.Field{Name: []byte(name), Value: []byte(value)})
	}
	return c.endings(&p), nil
}

// hideInCall takes each argument, and each of several results, for the $ of a path too. So $.card covers an order's card
// here as it does in the body of a request.
func (s *secrets) hideInCall(c *content) {
	if s.pair.Function != nil && s.redactor.paths != nil {
		c.tree.HideInEach(s.redactor.paths)
	}
}
