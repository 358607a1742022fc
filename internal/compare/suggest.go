package compare

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Summary is what is kept of the pairs of values seen at one field: which rules would cover them, and never a value.
// The zero Summary is ready. Its JSON form may be stored.
type Summary struct {
	Pairs int64 `json:"pairs"`
	// These count the pairs that each rule covers.
	UUID      int64 `json:"uuid,omitempty"`
	Time      int64 `json:"time,omitempty"`
	Number    int64 `json:"number,omitempty"`
	Unordered int64 `json:"unordered,omitempty"`
	Trimmed   int64 `json:"trimmed,omitempty"`
	// Seconds is the widest gap between two times. Amount is that between two numbers, and Percent is it as a share
	// of the first, or math.MaxFloat64 if that was ever zero.
	Seconds float64 `json:"seconds,omitempty"`
	Amount  float64 `json:"amount,omitempty"`
	Percent float64 `json:"percent,omitempty"`
	// Smallest and Largest are the orders of magnitude of the numbers.
	Smallest int `json:"smallest,omitempty"`
	Largest  int `json:"largest,omitempty"`
}

// Observe adds two values that differ with the given kind.
func (s *Summary) Observe(kind string, a, b []byte) {
	one := Summary{Pairs: 1}
	if kind == KindLine || kind == KindSpacing {
		a, b = trimSpace(a), trimSpace(b)
	}
	switch {
	case kind == KindOrder:
		one.Unordered = 1
	case a == nil && b == nil && kind != KindSpacing, kind == KindLength, kind == KindBytes:
	case string(trimSpace(a)) == string(trimSpace(b)):
		if kind != KindLine {
			one.Trimmed = 1
		}
	case isUUID(a) && isUUID(b):
		one.UUID = 1
	default:
		one.measure(a, b)
	}
	s.Merge(&one)
}

func (s *Summary) measure(a, b []byte) {
	x, okX := parseTime(a)
	y, okY := parseTime(b)
	// Any number could be a Unix time. One that follows a clock is recent, and moves little between two calls.
	const day = 24 * time.Hour
	if gap := x.Sub(y).Abs(); okX && okY && (!isNumber(a) || x.Year() > 2010 && x.Year() < 2100 && gap < day) {
		s.Time, s.Seconds = 1, gap.Seconds()
	}
	if !isNumber(a) || !isNumber(b) {
		return
	}
	first := min(math.Abs(toFloat(a)), math.MaxFloat64)
	s.Number, s.Amount, s.Percent = 1, math.MaxFloat64, math.MaxFloat64
	if gap := math.Abs(toFloat(a) - toFloat(b)); gap < math.MaxFloat64 {
		s.Amount = gap
	}
	if first > 0 {
		s.Percent, s.Smallest = min(s.Amount/first*100, math.MaxFloat64), int(math.Floor(math.Log10(first)))
		s.Largest = s.Smallest
	}
}

// Merge adds the pairs of another summary.
func (s *Summary) Merge(other *Summary) {
	if s.Number == 0 {
		s.Smallest, s.Largest = other.Smallest, other.Largest
	} else if other.Number > 0 {
		s.Smallest, s.Largest = min(s.Smallest, other.Smallest), max(s.Largest, other.Largest)
	}
	s.Pairs, s.UUID, s.Time, s.Number = s.Pairs+other.Pairs, s.UUID+other.UUID, s.Time+other.Time, s.Number+other.Number
	s.Unordered, s.Trimmed = s.Unordered+other.Unordered, s.Trimmed+other.Trimmed
	s.Seconds, s.Amount, s.Percent = max(s.Seconds, other.Seconds), max(s.Amount, other.Amount), max(s.Percent, other.Percent)
}

// Suggest returns the narrowest rule for the path of a Difference that covers every pair, with room for twice the
// widest gap. It is not ok if there were none, or if no rule can name the path.
func (s *Summary) Suggest(path string) (r Rule, ok bool) {
	switch part, name, _ := strings.Cut(path, ":"); {
	case s.Pairs == 0:
		return r, false
	case strings.HasPrefix(path, "$"):
		r.Path = path
	case part == "cookie":
		r.Cookie, r.Attribute, _ = strings.Cut(name, ";")
	case name != "*":
		r.Header = name
	}
	switch s.Pairs {
	case s.Trimmed:
		r.As = "trimmed"
	case s.Unordered:
		r.As = "unordered"
	case s.UUID:
		r.As = "uuid"
	case s.Time:
		r.As, r.Within = "time", s.timeWithin()
	case s.Number:
		r.As, r.Within = "number", s.numberWithin()
	default:
		r.As = "ignored"
	}
	return r, r.Check() == nil
}

// Covers reports whether two values differ no more than those seen: the suggested rule would let them agree, and Go's
// is not empty unless legacy's is.
func (s *Summary) Covers(kind string, legacy, port []byte) bool {
	var one Summary
	one.Observe(kind, legacy, port)
	switch s.Pairs {
	case 0:
		return false
	case s.Trimmed:
		return one.Trimmed == 1
	case s.Unordered:
		return one.Unordered == 1
	case s.UUID:
		return one.UUID == 1
	case s.Time:
		span, err := time.ParseDuration(s.timeWithin())
		return one.Time == 1 && (err != nil || one.Seconds <= span.Seconds())
	case s.Number:
		within, isPercent := strings.CutSuffix(s.numberWithin(), "%")
		if isPercent {
			one.Amount = one.Percent
		}
		return one.Number == 1 && (within == "" || one.Amount <= toFloat([]byte(within)))
	}
	return len(port) > 0 || len(legacy) == 0
}

func (s *Summary) timeWithin() string {
	steps := strings.Fields("1s 2s 5s 10s 30s 1m 2m 5m 10m 30m 1h 2h 6h 24h")
	i := slices.IndexFunc(steps, func(step string) bool {
		span, _ := time.ParseDuration(step)
		return span.Seconds() >= 2*s.Seconds
	})
	if i < 0 {
		return ""
	}
	return steps[i]
}

// numberWithin prefers an amount, unless the numbers are of such different sizes that it would swamp the small ones.
func (s *Summary) numberWithin() string {
	// A percentage is too wide for the largest numbers, and an amount for the smallest. These say by how many times.
	share := s.Percent / 100
	percentSlack, amountSlack := share*math.Pow10(s.Largest)/s.Amount, s.Amount/(share*math.Pow10(s.Smallest))
	switch {
	case s.Largest-s.Smallest >= 2 && s.Percent <= 25 && s.Percent > 0 && percentSlack < amountSlack:
		return roundUp(2*s.Percent) + "%"
	case s.Amount > 1e15:
		return ""
	}
	// A gap of zero is one too fine for a float64.
	return roundUp(max(2*s.Amount, math.Pow10(s.Largest-15), 1e-300))
}

// roundUp returns the least of 1, 2 or 5 times a power of ten that is not below x, but for rounding in x.
func roundUp(x float64) string {
	for power := int(math.Floor(math.Log10(x))); ; power++ {
		for _, digit := range [...]string{"1e", "2e", "5e"} {
			if f := toFloat([]byte(digit + strconv.Itoa(power))); f >= x*(1-1e-6) {
				if power < -6 {
					return strconv.FormatFloat(f, 'e', -1, 64)
				}
				return strconv.FormatFloat(f, 'f', -1, 64)
			}
		}
	}
}

// YAML returns the rule on one line, as it is written in a `compare` list.
func (r Rule) YAML() string {
	mapping := func(pairs ...string) (members []string) {
		for pair := range slices.Chunk(pairs, 2) {
			if pair[1] != "" {
				members = append(members, pair[0]+": "+yamlScalar(pair[1]))
			}
		}
		return members
	}
	members := mapping("path", r.Path, "header", r.Header, "cookie", r.Cookie, "attribute", r.Attribute, "as", r.As, "within", r.Within)
	if when := mapping("status", r.When.Status, "method", r.When.Method, "route", r.When.Route); when != nil {
		members = append(members, "when: {"+strings.Join(when, ", ")+"}")
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// yamlScalar quotes all but what is surely plain in a flow mapping. Go's escapes are YAML's too.
func yamlScalar(text string) string {
	plain := (isAlnum(text[0]) || text[0] == '$' || text[0] == '/') && !strings.EqualFold(text, "null")
	for i := range len(text) {
		plain = plain && (isAlnum(text[i]) || strings.IndexByte("$._-/%", text[i]) >= 0)
	}
	if plain {
		return text
	}
	return strconv.Quote(text)
}
