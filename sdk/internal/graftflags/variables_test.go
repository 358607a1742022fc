package graftflags

import (
	"testing"

	"graft/flags"
	"graft/internal/testrig"
)

func TestVariablesOfOneTextKeepTheirOwnTypes(t *testing.T) {
	datafile, err := flags.Parse([]byte(`flags: {a: {variables: {v: 1}}, b: {variables: {v: "1"}}}`))
	testrig.Must(t, err)
	for range 2 {
		for flag, want := range map[string]any{"a": int64(1), "b": "1", "unknown": nil} {
			if got := decision(datafile.Decide(flag, flags.User{})).Variables; got == nil || got["v"] != want {
				t.Errorf("%s has %#v, want %#v", flag, got, want)
			}
		}
	}
}
