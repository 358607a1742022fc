package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"graft/flags"
	"graft/internal/config"
	"graft/internal/testrig"
)

// surroundings put the examples that begin inside a section in their place.
var surroundings = map[string]string{
	"compare": "migrations:\n  m:\n",
	"require": "routes:\n  - to: app\n    auth: users\n",
}

// complete adds to an example the sections that it relies on and leaves out.
func complete(text string) string {
	if first := regexp.MustCompile(`^\w*`).FindString(text); surroundings[first] != "" {
		text = surroundings[first] + regexp.MustCompile(`(?m)^`).ReplaceAllString(text, "    ")
	}
	lacks := func(section string) bool { return !strings.Contains("\n"+text, "\n"+section+":") }
	for _, s := range []struct{ needs, section, value string }{
		{"registered:", "nats", "{servers: nats://127.0.0.1:4222}"}, {"segment: id", "routes", `[{path: "/{id}", to: app}]`},
		{"claim:", "auth", "{users: {sign: true}}"}, {"# yaml-language-server", "routes", "[{to: app}]"},
	} {
		if lacks(s.section) && strings.Contains(text, s.needs) {
			text += "\n" + s.section + ": " + s.value
		}
	}
	// A section that is there must be whole, so that a misspelt name in it is found.
	for _, s := range []struct{ section, key, value string }{
		{"auth", "auth", "{sign: true}"}, {"migrations", "migration", "{to: port}"}, {"upstreams", "to", "http://127.0.0.1:5000"},
	} {
		if !lacks(s.section) {
			continue
		}
		entries := ""
		for _, named := range regexp.MustCompile(`\b`+s.key+`: ([\w-]+)`).FindAllStringSubmatch(text, -1) {
			if entry := "\n  " + named[1] + ": " + s.value; named[1] != "none" && !strings.Contains(entries, entry) {
				entries += entry
			}
		}
		if entries != "" {
			text += "\n" + s.section + ":" + entries
		}
	}
	return text
}

// furnish makes the files and variables that an example names.
func furnish(t *testing.T, folder, text string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	contents := map[string][]byte{
		".crt":  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		".key":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		".pb":   []byte("\n\x09\n\x07a.proto"), // a set of one empty file
		".yaml": []byte(testrig.Page(t, "flags/testdata/flags.yaml")),
	}
	for _, name := range regexp.MustCompile(`[\w-]+\.(?:crt|key|pb|yaml)\b`).FindAllString(text, -1) {
		must(t, os.WriteFile(filepath.Join(folder, name), contents[filepath.Ext(name)], 0o600))
	}
	for _, variable := range regexp.MustCompile(`_env: (\w+)`).FindAllStringSubmatch(text, -1) {
		t.Setenv(variable[1], strings.Repeat("secret", 8))
	}
}

// readExample gives YAML to the reader of datafiles or to that of graft.yaml. Neither opens a connection.
func readExample(t *testing.T, text string) error {
	var asDatafile error
	if regexp.MustCompile(`(?m)^flags:`).MatchString(text) {
		if _, asDatafile = flags.Parse([]byte(text)); asDatafile == nil {
			return nil
		}
	}
	folder := t.TempDir()
	furnish(t, folder, text)
	if _, err := config.Parse(filepath.Join(folder, "graft.yaml"), []byte(complete(text))); err != nil {
		return errors.Join(asDatafile, err)
	}
	return nil
}

func TestYAMLInTheManualIsValid(t *testing.T) {
	for _, wrong := range []string{
		"lisen: 1", "routes: [{to: app, timeout: soon}]", "upstreams: {app: unix:/a}\nroutes: [{to: ap}]", "compare: [{path: $, as: uid}]",
		"flags: {a: 101%}", "a: [",
	} {
		if readExample(t, wrong) == nil {
			t.Errorf("%q passes", wrong)
		}
	}
	found := 0
	for page, text := range manual(t) {
		blocks, _ := testrig.Blocks(text)
		for _, b := range blocks {
			if b.Language != "yaml" {
				continue
			}
			found++
			// A comment may show another way to say it.
			texts := []string{b.Text}
			if _, other, ok := strings.Cut(b.Text, "\n# or: "); ok {
				texts = append(texts, other)
			}
			for _, text := range texts {
				if err := readExample(t, text); err != nil {
					t.Errorf("%s:%d: %v", page, b.Line, err)
				}
			}
		}
	}
	if found < 20 {
		t.Errorf("only %d examples were found", found)
	}
}
