package config

import (
	"slices"
	"testing"

	"graft/internal/compare"
)

func TestARuleReadsBackFromItsYAML(t *testing.T) {
	for _, rule := range []compare.Rule{
		{Path: "$.a", As: "number", Within: "0.5%"},
		{Path: "$.a[*].#text", As: "time", Within: "2s", When: compare.When{Status: "3xx", Method: "GET", Route: "/a/{id}"}},
		{Path: `$["a, b: \"}\u0007é"].@c`, As: "ignored"},
		{Header: "null", As: "uuid"},
		{Cookie: "*", Attribute: "Max-Age", As: "number", Within: "1e-07"},
	} {
		if read, err := ParseRules(rule.YAML()); err != nil || !slices.Equal(read, []compare.Rule{rule}) {
			t.Errorf("%s reads as %v, %v", rule.YAML(), read, err)
		}
	}
}
