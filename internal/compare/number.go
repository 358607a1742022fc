package compare

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// numberEnd returns the end of the JSON number that starts at i, or -1.
func numberEnd(text []byte, i int) int {
	if i < len(text) && text[i] == '-' {
		i++
	}
	end := digitsEnd(text, i)
	if end == i || text[i] == '0' && end > i+1 {
		return -1
	}
	if end < len(text) && text[end] == '.' {
		i = end + 1
		if end = digitsEnd(text, i); end == i {
			return -1
		}
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		if i = end + 1; i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		if end = digitsEnd(text, i); end == i {
			return -1
		}
	}
	return end
}

func digitsEnd[T string | []byte](text T, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

func isNumber(text []byte) bool { return numberEnd(text, 0) == len(text) }

// decimal is a number as digits times a power of ten. The power is never multiplied out.
type decimal struct {
	negative bool
	// digits has no zero at either end, may hold the decimal point, and is empty for zero.
	digits []byte
	// The power is exponent plus, if the written exponent is too long for an int64, huge, which keeps its sign.
	exponent int64
	huge     []byte
}

// parseDecimal takes a valid JSON number.
func parseDecimal(text []byte) (d decimal) {
	text, d.negative = bytes.CutPrefix(text, []byte("-"))
	point := digitsEnd(text, 0)
	end := point
	if end < len(text) && text[end] == '.' {
		end = digitsEnd(text, end+1)
	}
	first, last := 0, end
	for first < last && text[first] <= '0' {
		first++
	}
	for first < last && text[last-1] <= '0' {
		last--
	}
	if first == last {
		return decimal{}
	}
	d.digits = text[first:last]
	if d.exponent = int64(point - last); last > point {
		d.exponent++
	}
	if end == len(text) {
		return d
	}
	written := text[end+1:]
	magnitude := bytes.TrimLeft(written, "+-0")
	switch {
	case len(magnitude) > 18:
		d.huge = written
	case written[0] == '-':
		d.exponent -= digitsValue(magnitude)
	default:
		d.exponent += digitsValue(magnitude)
	}
	return d
}

// digitsValue returns the value of at most 18 digits, passing over a decimal point.
func digitsValue(digits []byte) (n int64) {
	for _, c := range digits {
		if c != '.' {
			n = n*10 + int64(c-'0')
		}
	}
	return n
}

// SameNumber reports whether two valid JSON numbers have exactly the same value.
func SameNumber(a, b []byte) bool {
	x, y := parseDecimal(a), parseDecimal(b)
	if x.negative != y.negative || !sameDigits(x.digits, y.digits) {
		return false
	}
	if x.huge == nil && y.huge == nil {
		return x.exponent == y.exponent
	}
	return differBy(x.huge, y.huge, y.exponent-x.exponent)
}

func sameDigits(a, b []byte) bool {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] == b[0]:
			a, b = a[1:], b[1:]
		case a[0] == '.':
			a = a[1:]
		case b[0] == '.':
			b = b[1:]
		default:
			return false
		}
	}
	return len(a) == len(b)
}

// differBy reports whether a - b is gap, for signed integers of any length, in linear time. Empty means zero.
func differBy(a, b []byte, gap int64) bool {
	digit := func(text []byte, fromEnd int) int64 {
		if fromEnd > len(text) || !isDigit(text[len(text)-fromEnd]) {
			return 0
		}
		d := int64(text[len(text)-fromEnd] - '0')
		if text[0] == '-' {
			return -d
		}
		return d
	}
	carry := -gap
	for i := 1; i <= max(len(a), len(b)); i++ {
		if carry += digit(a, i) - digit(b, i); carry%10 != 0 {
			return false
		}
		carry /= 10
	}
	return carry == 0
}

// toFloat returns the float64 nearest to a valid number, which may be infinite.
func toFloat(text []byte) float64 {
	f, _ := strconv.ParseFloat(string(text), 64)
	return f
}

// sameFloat reports whether a float64 cannot tell two numbers apart, although it can hold their magnitude.
func sameFloat(a, b []byte) bool {
	x := toFloat(a)
	return x == toFloat(b) && x != 0 && !math.IsInf(x, 0)
}

// tolerance is how far Go's number may be from legacy's.
type tolerance struct {
	amount []byte
	approx float64
	// relative means that amount is a percentage of legacy's number.
	relative bool
}

func parseTolerance(text string) (t tolerance, ok bool) {
	text, t.relative = strings.CutSuffix(text, "%")
	if strings.HasPrefix(text, ".") {
		text = "0" + text
	}
	t.amount = []byte(text)
	if !isNumber(t.amount) || text[0] == '-' || toRat(t.amount) == nil {
		return t, false
	}
	t.approx = toFloat(t.amount)
	return t, !math.IsInf(t.approx, 0)
}

// covers is exact: in floating point 1.01 is not within 0.01 of 1. Floats settle only what is far from the limit.
func (t *tolerance) covers(legacy, port []byte) bool {
	x, y, limit := toFloat(legacy), toFloat(port), t.approx
	if t.relative {
		limit *= math.Abs(x) / 100
	}
	if gap := math.Abs(x - y); math.Abs(gap-limit) > (math.Abs(x)+math.Abs(y)+limit)*1e-14+1e-300 {
		return gap < limit
	}
	if covered, ok := t.coversSmall(legacy, port); ok {
		return covered
	}
	a, b, bound := toRat(legacy), toRat(port), toRat(t.amount)
	if a == nil || b == nil {
		return SameNumber(legacy, port)
	}
	if t.relative {
		bound.Mul(bound, a).Abs(bound).Quo(bound, big.NewRat(100, 1))
	}
	return a.Sub(a, b).Abs(a).Cmp(bound) <= 0
}

// coversSmall decides without allocating, if the numbers fit in an int64 at a common scale.
func (t *tolerance) coversSmall(legacy, port []byte) (covered, ok bool) {
	var values, exponents [3]int64
	for i, text := range [...][]byte{legacy, port, t.amount} {
		d := parseDecimal(text)
		if d.huge != nil || len(d.digits) > 18 {
			return false, false
		}
		if values[i], exponents[i] = digitsValue(d.digits), d.exponent; d.negative {
			values[i] = -values[i]
		}
	}
	const room = 1e17
	abs := func(n int64) int64 { return max(n, -n) }
	if t.relative {
		if values[2] > room/max(abs(values[0]), 1) {
			return false, false
		}
		values[2], exponents[2] = values[2]*abs(values[0]), exponents[2]+exponents[0]-2
	}
	scale := min(exponents[0], exponents[1], exponents[2])
	for i := range values {
		for e := exponents[i]; e > scale && values[i] != 0; e-- {
			if abs(values[i]) > room {
				return false, false
			}
			values[i] *= 10
		}
	}
	return abs(values[0]-values[1]) <= values[2], true
}

// toRat returns nil for a number that would be costly to write out.
func toRat(text []byte) *big.Rat {
	const limit = 1000
	d := parseDecimal(text)
	if len(d.digits) == 0 {
		return new(big.Rat)
	}
	if d.huge != nil || len(text) > limit || d.exponent > limit || d.exponent < -limit {
		return nil
	}
	r, _ := new(big.Rat).SetString(string(text))
	return r
}
