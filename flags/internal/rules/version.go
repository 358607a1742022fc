package rules

import (
	"cmp"
	"strings"
)

// version is a version as Optimizely reads one, which is not quite as semver.org does: up to three numbers, then all
// that follows the first - or + as one more part.
type version struct {
	text       string
	ends       [4]int // of each part in text; offsets and not strings, so that the text does not escape
	parts      int
	pre, build bool
}

func (v *version) part(i int) string {
	if i == 0 {
		return v.text[:v.ends[0]]
	}
	return v.text[v.ends[i-1]+1 : v.ends[i]]
}

func parseVersion(text string) (v version, ok bool) {
	v.text = text
	numbers := text
	if i := strings.IndexAny(text, "-+"); i >= 0 {
		numbers, v.pre, v.build = text[:i], text[i] == '-', text[i] == '+'
	}
	for end, more := -1, true; more; v.parts++ {
		var number string
		if number, numbers, more = strings.Cut(numbers, "."); v.parts == 3 || !digits(number) {
			return v, false
		}
		end += 1 + len(number)
		v.ends[v.parts] = end
	}
	if v.pre || v.build {
		v.ends[v.parts] = len(text)
		v.parts++
	}
	return v, !strings.Contains(text, " ")
}

// compare orders v against a target, looking at only as many parts as the target has: 2.1.7 equals 2.1. It reports
// false where a number meets a word, on which the Python SDK raises an exception.
func (v *version) compare(target *version) (order int, ok bool) {
	for i := range target.parts {
		if i == v.parts {
			if target.pre || target.build {
				return 1, true
			}
			return -1, true
		}
		own, other := v.part(i), target.part(i)
		switch {
		case !digits(own):
			if order = cmp.Compare(own, other); order < 0 && target.pre && !v.pre || order > 0 && !target.pre && v.pre {
				order = -order
			}
		case !digits(other):
			return 0, false
		default:
			own, other = strings.TrimLeft(own, "0"), strings.TrimLeft(other, "0")
			order = cmp.Or(cmp.Compare(len(own), len(other)), cmp.Compare(own, other))
		}
		if order != 0 {
			return order, true
		}
	}
	if v.pre && !target.pre {
		return -1, true
	}
	return 0, true
}
