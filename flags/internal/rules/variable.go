package rules

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// NewVariable reads text as a value of a type. If it is not one, the variable has only its name.
func NewVariable(name, kind, text string) Variable {
	switch kind {
	case TypeBoolean:
		text = strconv.FormatBool(text == "true")
	case TypeInteger:
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return Variable{Name: name}
		}
		text = strconv.FormatInt(n, 10)
	case TypeDouble:
		n := ParseNumber(strings.TrimSpace(text))
		if math.IsNaN(n) || math.IsInf(n, 0) {
			return Variable{Name: name}
		}
		encoded, _ := json.Marshal(n)
		// A whole number keeps its point, so that a reader of the JSON sees a double.
		if text = string(encoded); !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
	case TypeJSON:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(text)) != nil {
			return Variable{Name: name}
		}
		text = compact.String()
	default:
		kind = TypeString
	}
	return Variable{name, kind, text}
}
