package body

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"graft/internal/compare"
	"graft/internal/message"
)

const placeholderStart = compare.Placeholder

func hasPlaceholder(text []byte) bool { return bytes.Contains(text, []byte(placeholderStart)) }

// labels numbers the placeholders of one sample, so that what was equal stays equal and what differed still does.
// A placeholder also keeps the type or shape that rules look at. A nil *labels writes compare.Redacted for all.
type labels struct {
	texts map[string]int
	// numbers has the distinct exact values that round to each float64.
	numbers   map[string][][]byte
	firstBool string
}

func newLabels() *labels { return &labels{texts: map[string]int{}, numbers: map[string][][]byte{}} }

func (l *labels) number(text string) int {
	if l.texts[text] == 0 {
		l.texts[text] = len(l.texts) + 1
	}
	return l.texts[text]
}

// appendText appends the placeholder of some text. Whole means that it is all of a value.
func (l *labels) appendText(dst, text []byte, whole bool) []byte {
	if l == nil {
		return append(dst, compare.Redacted...)
	}
	dst = append(dst, placeholderStart...)
	if shape := compare.Shape(text); whole && shape == "number" {
		dst = append(dst, "-digits"...)
	} else if whole && shape != "" {
		dst = append(append(dst, '-'), shape...)
	}
	return fmt.Appendf(dst, "-%d]", l.number(string(text)))
}

// appendScalar appends the placeholder of a JSON number or boolean.
func (l *labels) appendScalar(dst []byte, v compare.Value) []byte {
	if l == nil {
		return append(dst, compare.Redacted...)
	}
	text := v.Text()
	if v.Type() == compare.Bool {
		if l.firstBool == "" {
			l.firstBool = string(text)
		}
		if l.firstBool == string(text) {
			return append(dst, placeholderStart+"-bool-1]"...)
		}
		return append(dst, placeholderStart+"-bool-2]"...)
	}
	f, _ := strconv.ParseFloat(string(text), 64)
	rounded := "\x00" + strconv.FormatFloat(f+0, 'g', -1, 64)
	variant := slices.IndexFunc(l.numbers[rounded], func(seen []byte) bool { return compare.SameNumber(seen, text) })
	if variant < 0 {
		variant, l.numbers[rounded] = len(l.numbers[rounded]), append(l.numbers[rounded], text)
	}
	if dst = fmt.Appendf(dst, "%s-number-%d", placeholderStart, l.number(rounded)); variant > 0 {
		dst = fmt.Appendf(dst, ".%d", variant)
	}
	return append(dst, ']')
}

var shaped = regexp.MustCompile(
	`"\[redacted-(number|bool)-(\d{1,6})(?:\.(\d+))?\]"|\[redacted-(digits|uuid|time)-(\d{1,6})\]`)

// withStandIns replaces each placeholder that has a type or shape by a made-up value of that type or shape. The
// true distance between two is lost, so they are put far apart.
func withStandIns(text []byte) []byte {
	return shaped.ReplaceAllFunc(text, func(placeholder []byte) []byte {
		parts := shaped.FindSubmatch(placeholder)
		n, _ := strconv.Atoi(string(parts[2]) + string(parts[5]))
		switch string(parts[1]) + string(parts[4]) {
		case "bool":
			return strconv.AppendBool(nil, n == 1)
		case "number":
			return fmt.Appendf(nil, "%d000731.00000000000000000000%s1", n, parts[3])
		case "digits":
			return fmt.Appendf(nil, "%d000731", n)
		case "uuid":
			return fmt.Appendf(nil, "00000731-0000-4000-8000-%012d", n)
		}
		return time.Date(3000, 1, n*7, 0, 0, 0, 0, time.UTC).AppendFormat(nil, time.RFC3339)
	})
}

// stored is the censor of a sample, which has no secrets left.
type stored struct{}

func (stored) Prepare()                                        {}
func (stored) SecretKey(key []byte) bool                       { return hasPlaceholder(key) }
func (stored) Clean(text []byte) []byte                        { return text }
func (stored) CleanLine(_, _ int, line []byte) []byte          { return line }
func (stored) appendField(dst []byte, f *message.Field) []byte { return append(dst, f.Value...) }
