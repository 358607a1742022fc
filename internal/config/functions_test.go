package config

import (
	"slices"
	"strings"
	"testing"
)

func TestFunctionsOfAMigration(t *testing.T) {
	c, err := Parse("graft.yaml", []byte("migrations: {a: , b: {go_sample: 0.5%, functions: {p.Save: {read_back: waived}, p.Total: }}}"))
	if err != nil {
		t.Fatal(err)
	}
	if a, b := c.Migrations[0], c.Migrations[1]; a.GoSample != 100 || b.GoSample != 50 || !slices.Equal(b.Guard.Waived, []string{"p.Save"}) {
		t.Errorf("%+v and %+v", a, b)
	}
	for text, want := range map[string]string{
		"{save: {read_back: waived}}": "such as pricing.TotalPrice", "{p.Save: {readback: waived}}": "read_back", "{p.Save: {read_back: yes}}": "waived",
	} {
		if _, err := Parse("graft.yaml", []byte("migrations: {m: {functions: "+text+"}}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
