package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// shape is the part of JSON Schema that Schema uses.
type shape struct {
	Ref                     string `json:"$ref"`
	Description             string
	Type                    any
	AnyOf                   []*shape
	Items                   *shape
	Properties, Definitions map[string]*shape
	AdditionalProperties    json.RawMessage
	Required                []string
	Enum, Examples          []any
	Minimum, Maximum        *int
}

// schemaProbe asks the decoder about each place that the schema describes.
type schemaProbe struct {
	*testing.T
	root *shape
	// words are all that the decoder could know as keys: the strings in its source.
	words  map[string]any
	places int
}

// place returns a whole file that has a value at some path, and whatever is required on the way there.
type place func(value any) any

// An editor must offer what graft reads, and nothing else. tests/schema puts whole files through a validator.
func TestSchemaAgreesWithTheDecoder(t *testing.T) {
	p := &schemaProbe{T: t, words: map[string]any{}}
	testrig.Must(t, json.Unmarshal(Schema, &p.root))
	sources, _ := filepath.Glob("*.go")
	for _, file := range slices.DeleteFunc(sources, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, err := os.ReadFile(file)
		testrig.Must(t, err)
		for _, word := range regexp.MustCompile(`"(\w+)"`).FindAllSubmatch(text, -1) {
			p.words[string(word[1])] = nil
		}
	}
	if p.visit("", p.root, func(value any) any { return value }); p.places < 150 {
		t.Errorf("only %d places were visited", p.places)
	}
}

// problems returns the decoder's complaints that match a pattern.
func (p *schemaProbe) problems(file any, pattern string) (found []string) {
	text, err := json.Marshal(file)
	testrig.Must(p, err)
	d, matches := new(decoder), regexp.MustCompile(pattern)
	d.config(new(Config), d.parse(text))
	for _, problem := range d.problems {
		if matches.MatchString(problem.text()) {
			found = append(found, problem.text())
		}
	}
	return found
}

// forms returns the alternatives of a shape.
func (p *schemaProbe) forms(s *shape) (all []*shape) {
	if s.Ref != "" {
		return p.forms(p.root.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")])
	}
	for _, form := range s.AnyOf {
		all = append(all, p.forms(form)...)
	}
	if all == nil {
		return []*shape{s}
	}
	return all
}

func (s *shape) kind() kind {
	switch {
	case s.Items != nil:
		return list
	case s.AdditionalProperties != nil:
		return mapping
	}
	return scalar
}

const wrongKind = ` must be .*, not `

func (p *schemaProbe) visit(path string, s *shape, at place) {
	p.places++
	forms := p.forms(s)
	for k, value := range map[kind]any{scalar: "on", mapping: map[string]any{}} {
		offered := slices.ContainsFunc(forms, func(form *shape) bool { return form.kind() == k })
		if refusal := p.problems(at(value), wrongKind); offered != (refusal == nil) {
			p.Errorf("%s: as %s, the schema has it: %v, and the decoder says %q", path, k, offered, refusal)
		}
	}
	if !strings.HasSuffix(path, "[]") && !slices.ContainsFunc(forms, func(form *shape) bool { return form.kind() == list }) &&
		p.problems(at([]any{"on"}), wrongKind+"a list") == nil {
		p.Errorf("%s: the decoder takes a list, and the schema does not", path)
	}
	for _, form := range forms {
		var entry *shape
		switch {
		case form.Items != nil:
			p.visit(path+"[]", form.Items, func(value any) any { return at([]any{value}) })
		case form.Properties != nil:
			p.visitKeys(path, form, at)
		case json.Unmarshal(form.AdditionalProperties, &entry) == nil:
			p.visit(path+".*", entry, func(value any) any { return at(map[string]any{"a.b": value}) })
		default:
			p.visitValues(path, form, at)
		}
	}
}

func (p *schemaProbe) visitKeys(path string, s *shape, at place) {
	tried := maps.Clone(p.words)
	for key := range s.Properties {
		tried[key] = nil
	}
	for _, text := range p.problems(at(tried), `^unknown key `) {
		delete(tried, strings.Split(text, `"`)[1])
	}
	if read, offered := slices.Sorted(maps.Keys(tried)), slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(read, offered) {
		p.Errorf("%s: the decoder reads\n%.500s, and %s has\n%s", cmp.Or(path, "the top level"), fmt.Sprint(read), SchemaFile, offered)
	}
	if string(s.AdditionalProperties) != "false" {
		p.Errorf("%s: the schema allows unknown keys", path)
	}
	for _, key := range s.Required {
		if p.problems(at(map[string]any{}), `needs|has no|\bas\b`) == nil {
			p.Errorf("%s: only the schema requires %s", path, key)
		}
	}
	for key, property := range s.Properties {
		if property.Description == "" {
			p.Errorf("%s.%s has no description", path, key)
		}
		p.visit(path+"."+key, property, func(value any) any {
			// The decoder reads no further into a route that leads nowhere.
			fields := map[string]any{"upstreams": map[string]any{"app": "http://app"}, "redact": []any{}}
			if path != "" {
				clear(fields)
			}
			if s == p.root.Definitions["route"] {
				fields["to"] = "app"
			}
			fields[key] = value
			return at(fields)
		})
	}
}

func (p *schemaProbe) visitValues(path string, s *shape, at place) {
	refusal := func(value any) []string {
		return p.problems(at(value), regexp.QuoteMeta(fmt.Sprintf(`"%v"`, value))+`( is |:)`)
	}
	values := slices.Concat(s.Enum, s.Examples)
	if s.Minimum != nil {
		values = append(values, *s.Minimum, *s.Maximum)
		if refusal(*s.Minimum-1) == nil || refusal(*s.Maximum+1) == nil {
			p.Errorf("%s: the decoder has a wider range than the schema", path)
		}
	}
	for _, value := range values {
		if texts := refusal(value); texts != nil {
			p.Errorf("%s: the schema offers %v, and the decoder says %q", path, value, texts)
		}
	}
	if s.Enum == nil {
		return
	}
	// A refusal lists the values that would do.
	for _, text := range p.problems(at("?????????"), `\?{9}.* of `) {
		for _, word := range regexp.MustCompile(`, | or | and `).Split(text[strings.LastIndex(text, " of ")+len(" of "):], -1) {
			if !slices.Contains(s.Enum, any(word)) {
				p.Errorf("%s: the schema lacks the value %q", path, word)
			}
		}
	}
}
