package c

import (
	"go/constant"
	"strings"
	"unicode"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

// commentEscapes keeps text from ending its comment, or drawing a warning.
var commentEscapes = strings.NewReplacer("*/", "* /", "/*", "/ *", "??", "? ?", "\t", "    ", "\r", "")

func comment(text, indent string) string {
	if text == "" {
		return ""
	}
	text = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, text)
	text = commentEscapes.Replace(commentEscapes.Replace(text))
	return strings.ReplaceAll(indent+"/* "+strings.ReplaceAll(text, "\n", "\n"+indent+" * ")+" */", "* \n", "*\n")
}

func literal(c *model.Constant) string {
	switch number := c.Number; {
	case c.Kind == model.Bool:
		return c.Value.String()
	case c.Kind == model.String:
		return kit.Quote(constant.StringVal(c.Value))
	case c.Kind == model.Float:
		return "(" + number() + ")"
	case number() == "-9223372036854775808":
		return "INT64_MIN"
	default:
		if _, signed := constant.Int64Val(constant.ToInt(c.Value)); !signed {
			return number() + "u"
		}
		return "(" + number() + ")"
	}
}
