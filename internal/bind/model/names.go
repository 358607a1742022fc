package model

import (
	"fmt"
	"go/types"
	"strings"
	"unicode"
)

// Snake turns TotalPrice into total_price, HTTPServer into http_server, UserIDs into user_ids and ParseIPv6 into parse_ipv6.
func Snake(name string) string {
	var b strings.Builder
	runes := []rune(strings.ReplaceAll(ASCII(name), "NaN", "Nan"))
	lower := func(i int) bool { return i < len(runes) && unicode.IsLower(runes[i]) }
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			suffix := lower(i+1) && !lower(i+2) && (runes[i+1] == 's' && !isOrAs(runes, i) || runes[i+1] == 'v' && i+2 < len(runes) && unicode.IsDigit(runes[i+2]))
			if !unicode.IsUpper(runes[i-1]) || lower(i+1) && !suffix {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

// isOrAs reports whether a capital and an s are a word, as in JSONIsValid, and not the end of a plural, as in APIsOf.
func isOrAs(name []rune, at int) bool {
	if at < 2 || at+2 == len(name) || !unicode.IsUpper(name[at-2]) {
		return false
	}
	acronym := string(name[at-2 : at+1])
	return (name[at] == 'I' || name[at] == 'A') && acronym != "API" && acronym != "URI"
}

// Upper turns MaxItems into MAX_ITEMS.
func Upper(name string) string { return strings.ToUpper(Snake(name)) }

// Camel turns price_list into PriceList.
func Camel(name string) string {
	var b strings.Builder
	for part := range strings.SplitSeq(ASCII(name), "_") {
		if part != "" {
			b.WriteString(strings.ToUpper(part[:1]) + part[1:])
		}
	}
	return b.String()
}

// ASCII spells a name's other letters by their numbers, since not every host takes them.
func ASCII(name string) string {
	var b strings.Builder
	for _, r := range name {
		if r < unicode.MaxASCII {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "u%04x", r)
		}
	}
	return b.String()
}

// Scope hands out names that differ from each other, and from a host's reserved words.
type Scope struct{ reserved, taken map[string]bool }

// NewScope returns a scope in which words, separated by spaces, are taken.
func NewScope(words ...string) Scope {
	s := Scope{map[string]bool{}, map[string]bool{}}
	for _, word := range strings.Fields(strings.Join(words, " ")) {
		s.reserved[word] = true
	}
	return s
}

// Fresh returns a scope with the same reserved words, in which nothing has been taken.
func (s Scope) Fresh() Scope { return Scope{s.reserved, map[string]bool{}} }

// Take returns name, with as many trailing underscores as make it free.
func (s Scope) Take(name string) string {
	for s.reserved[name] || s.taken[name] {
		name += "_"
	}
	s.taken[name] = true
	return name
}

// Spell returns a type as Go source outside its package. imported gives the name under which a package is imported.
func (l *Library) Spell(t types.Type, imported func(*types.Package) string) string {
	spell := func(t types.Type) string { return l.Spell(t, imported) }
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if alias := l.spelling[t.Obj()]; alias != nil {
			return imported(alias.Pkg()) + "." + alias.Name()
		}
	case *types.Pointer:
		return "*" + spell(t.Elem())
	case *types.Slice:
		return "[]" + spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), spell(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", spell(t.Key()), spell(t.Elem()))
	case *types.Struct:
		fields := make([]string, t.NumFields())
		for i := range fields {
			if fields[i] = fmt.Sprintf("%s %q", spell(t.Field(i).Type()), t.Tag(i)); !t.Field(i).Embedded() {
				fields[i] = t.Field(i).Name() + " " + fields[i]
			}
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	}
	return types.TypeString(types.Unalias(t), imported)
}
