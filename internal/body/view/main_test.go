package view

import (
	"flag"
	"testing"
)

// TestMain makes the property tests repeatable. Pass -rapid.seed=0 for fresh inputs.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
