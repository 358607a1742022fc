package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDescriptorsAreReadAndRestartTheEvidence(t *testing.T) {
	folder, rules := t.TempDir(), map[string]bool{}
	// The first two are sets of one empty file.
	for content, problem := range map[string]string{
		"\n\x09\n\x07a.proto": "", "\n\x09\n\x07b.proto": "", `syntax = "proto3";`: "graft.yaml:1: descriptors: not a descriptor set: make one with protoc",
	} {
		if err := os.WriteFile(filepath.Join(folder, "shop.pb"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Parse(filepath.Join(folder, "graft.yaml"), []byte("migrations: {shop: {descriptors: shop.pb}}"))
		if err == nil && problem == "" && c.Migrations[0].Schema != nil {
			rules[c.Migrations[0].Rules] = true
		} else if err == nil || problem == "" || !strings.Contains(err.Error(), problem) {
			t.Errorf("%q: %v", content, err)
		}
	}
	if len(rules) != 2 {
		t.Errorf("the fingerprints are %v", rules)
	}
}
