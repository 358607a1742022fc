package config

import (
	"flag"
	"testing"
)

// TestMain seeds the property tests, unless -rapid.seed is given.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // rapid defines it
	m.Run()
}
