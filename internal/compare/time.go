package compare

import (
	"bytes"
	"strings"
	"time"
)

// parseTime reads ISO 8601, an HTTP date or a Unix time. Package time allocates for zones and for errors, so the
// fields are read here.
func parseTime(text []byte) (time.Time, bool) {
	switch {
	case hasForm(text, "0000-00-00"):
		return parseISO(text)
	case hasForm(text, "aaa, 00 aaa 0000 00:00:00"), hasForm(text, "aaa, 00-aaa-0000 00:00:00"): // the second in cookies
		month := strings.Index("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", string(text[8:11]))
		day, ok := date(digitsValue(text[12:16]), int64(month+4)/4, digitsValue(text[5:7]))
		offset, okClock := parseClock(text[17:])
		return day.Add(offset), ok && okClock
	case isNumber(text) && text[0] != '-':
		return parseUnix(text)
	}
	return time.Time{}, false
}

// SameTime reports whether two texts are one time.
func SameTime(a, b []byte) bool {
	x, okX := parseTime(a)
	y, okY := parseTime(b)
	return okX && okY && x.Equal(y)
}

func parseISO(text []byte) (time.Time, bool) {
	day, ok := date(digitsValue(text[:4]), digitsValue(text[5:7]), digitsValue(text[8:10]))
	if len(text) == 10 || !ok {
		return day, ok
	}
	offset, ok := parseClock(text[11:])
	return day.Add(offset), ok && (lower(text[10]) == 't' || text[10] == ' ')
}

func date(year, month, day int64) (time.Time, bool) {
	t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return t, int64(t.Month()) == month
}

// parseClock returns the time since midnight UTC. A clock with no zone is taken as UTC.
func parseClock(text []byte) (time.Duration, bool) {
	if !hasForm(text, "00:00") {
		return 0, false
	}
	hour, minute, second := digitsValue(text[:2]), digitsValue(text[3:5]), int64(0)
	if text = text[5:]; hasForm(text, ":00") {
		second, text = digitsValue(text[1:3]), text[3:]
	}
	clock := time.Duration(hour*3600+minute*60+second) * time.Second
	if hasForm(text, ".0") || hasForm(text, ",0") {
		end := digitsEnd(text, 1)
		for i, unit := 1, time.Second/10; i < end; i, unit = i+1, unit/10 {
			clock += time.Duration(text[i]-'0') * unit
		}
		text = text[end:]
	}
	zone, ok := parseZone(bytes.TrimPrefix(text, []byte(" ")))
	return clock - zone, ok && hour < 24 && minute < 60 && second <= 60
}

func parseZone(text []byte) (time.Duration, bool) {
	switch string(text) {
	case "", "Z", "z", "GMT", "UTC":
		return 0, true
	}
	sign, text := text[0], text[1:]
	var minutes int64
	switch {
	case len(text) == 2 && hasForm(text, "00"):
	case len(text) == 4 && hasForm(text, "0000"), len(text) == 5 && hasForm(text, "00:00"):
		minutes = digitsValue(text[len(text)-2:])
	default:
		return 0, false
	}
	zone := time.Duration(digitsValue(text[:2])*60+minutes) * time.Minute
	if sign == '-' {
		return -zone, true
	}
	return zone, sign == '+'
}

// parseUnix takes the unit from the magnitude: 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973.
func parseUnix(text []byte) (time.Time, bool) {
	d := parseDecimal(text)
	whole := int64(len(d.digits)-bytes.Count(d.digits, []byte("."))) + d.exponent
	if d.huge != nil || whole > 20 {
		return time.Time{}, false
	}
	for whole > 11 {
		whole -= 3
	}
	var seconds, nanos int64
	digits := d.digits
	for place := whole; place > -9; place-- {
		var digit int64
		if digits = bytes.TrimPrefix(digits, []byte(".")); len(digits) > 0 {
			digit, digits = int64(digits[0]-'0'), digits[1:]
		}
		if place > 0 {
			seconds = seconds*10 + digit
		} else {
			nanos = nanos*10 + digit
		}
	}
	return time.Unix(seconds, nanos), true
}
