// Package schema puts configurations through a real validator of JSON Schema, as an editor would. It is a module of its own, so that
// graft does not depend on one.
package schema

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

// compile also holds the schema to that of its draft.
func compile(t *testing.T) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile("../../internal/config/graft.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func validate(schema *jsonschema.Schema, text string) error {
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	return schema.Validate(document)
}

// configurations returns a file, or those examples in a page that begin with a key of the top level.
func configurations(t *testing.T, schema *jsonschema.Schema, file string) (all []string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(file) == ".yaml" {
		return []string{string(text)}
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(?:#[^\n]*\n)*((\\w+):.*?)```").FindAllStringSubmatch(string(text), -1) {
		// A datafile in the short form begins with `flags` too.
		if schema.Properties[block[2]] != nil && (block[2] != "flags" || strings.Contains(block[1], "datafile:")) {
			all = append(all, block[1])
		}
	}
	return all
}

func TestExamplesAreValid(t *testing.T) {
	schema, found := compile(t), 0
	for _, pattern := range []string{"../../README.md", "../../docs/*.md", "../../examples/*/README.md", "../../internal/config/starter.yaml", "testdata/*.yaml"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			for _, text := range configurations(t, schema, file) {
				found++
				if err := validate(schema, text); err != nil {
					t.Errorf("%s: %v", file, err)
				}
			}
		}
	}
	if t.Log(found, "configurations"); found < 15 {
		t.Error("those are too few")
	}
}

func TestMistakesAreMarked(t *testing.T) {
	schema := compile(t)
	for text, want := range map[string]string{
		"lisen: :80":          "'lisen' not allowed",
		"listen: 8080":        "/listen",
		"routes: [{path: /}]": "missing property 'to'",
		"routes: [{to: a, limit: {rate: 1/s, x: 1}}]": "/routes/0/limit",
		"upstreams: {a: {balance: random}}":           "/upstreams/a/balance",
		"migrations: {m: {sample: 10}}":               "/migrations/m/sample",
		"migrations: {m: {compare: [{as: guid}]}}":    "/migrations/m/compare/0/as",
		"timeouts: {idle: 30}":                        "/timeouts/idle",
	} {
		if err := validate(schema, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
