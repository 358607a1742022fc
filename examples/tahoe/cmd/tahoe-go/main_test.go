package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestABadListOfServersIsRefusedWithoutItsSecrets(t *testing.T) {
	const nurls = "storage:\n  a:\n    ann:\n      anonymous-storage-NURLs: "
	for text, want := range map[string]string{
		nurls + "sesame":                          "servers.yaml line 4: want",
		nurls + "*sesame":                         "want storage",
		nurls + "[pb://pin@127.0.0.1/sesame#v=1]": "a: a NURL must look like",
		nurls + "[]":                              "a has no anonymous-storage-NURLs",
		"":                                        "lists no storage",
	} {
		private := filepath.Join(t.TempDir(), "private")
		if err := os.Mkdir(private, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(private, "servers.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := clientNode(filepath.Dir(private)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
