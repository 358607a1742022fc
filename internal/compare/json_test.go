package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// native returns v as encoding/json would, and whether that package could have read it without repairs.
func native(v Value) (value any, exact bool) {
	exact = utf8.Valid(v.Text()) && utf8.Valid(v.Key())
	elements, members := []any{}, map[string]any{}
	for child := range v.Children() {
		x, ok := native(child)
		elements, members[string(child.Key())], exact = append(elements, x), x, exact && ok
	}
	text := string(v.Text())
	return [...]any{nil, text == "true", json.Number(text), text, elements, members}[v.Type()], exact
}

func FuzzParseJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,false,null,{}],"b":{"":[]}}`, `"\ud83d\ude00\ud800\u00e9\n\/ !#"`, "", " ", "01", "1.", "-",
		"1e", "[1,]", `{"a":1,}`, `{"a"}`, "[}", "{]", "[1}", `"\x"`, `"\u12`, "\"\x01\"", "tru", "1 2", "1\x00",
		"\xef\xbb\xbf1", "\"\xff\"", "\"\xed\xa0\x80\"", `{"a":1,"a":2}`, "NaN", `"\`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		var tree Tree
		err := tree.ParseJSON(src)
		if errors.Is(err, ErrLimit) {
			return
		}
		if valid := json.Valid(src) && !hasRawSurrogate(src); valid != (err == nil) {
			t.Fatalf("valid is %v, but the error is %v", valid, err)
		} else if !valid {
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(src))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got, exact := native(tree.Root()); exact && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		if diffs := diffJSON(t, string(src), string(src), rulesOf(t, "$..* unordered; $..* time 1s")); diffs != nil {
			t.Fatalf("differs from itself: %v", diffs)
		}
	})
}

func TestDepthLimit(t *testing.T) {
	var tree Tree
	for depth, want := range map[int]error{MaxDepth: nil, MaxDepth + 1: ErrLimit, 1 << 20: ErrLimit} {
		if err := tree.ParseJSON([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))); !errors.Is(err, want) {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

func TestNumbersAreExact(t *testing.T) {
	number := rapid.StringMatching(`-?(0|1[01]{0,2})(\.[01]{1,3})?([eE][-+]?0?[0-3])?`)
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			a, b := number.Draw(t, "a"), number.Draw(t, "b")
			within := strings.TrimPrefix(number.Draw(t, "within"), "-")
			x, _ := new(big.Rat).SetString(a)
			y, _ := new(big.Rat).SetString(b)
			limit, _ := new(big.Rat).SetString(within)
			if got := diffJSON(t, "[true,"+a+"]", "["+b+",true]", rulesOf(t, "$ unordered")) == nil; got != (x.Cmp(y) == 0) {
				t.Fatalf("%s and %s agree: %v", a, b, got)
			}
			gap := new(big.Rat).Sub(x, y)
			if got := diffJSON(t, a, b, rulesOf(t, "$ number "+within)) == nil; got != (gap.Abs(gap).Cmp(limit) <= 0) {
				t.Fatalf("%s and %s within %s: %v", a, b, within, got)
			}
		}
	})
}

func drawJSON(t *rapid.T, depth int) string {
	shape := rapid.IntRange(0, min(depth, 1)*2).Draw(t, "shape")
	if shape == 0 {
		return rapid.SampledFrom([]string{"null", "true", "1", "2", `"1"`, `"a"`}).Draw(t, "scalar")
	}
	keys := rapid.Permutation([]string{"a", "b", "a b", "17"}).Draw(t, "keys")[:rapid.IntRange(0, 3).Draw(t, "size")]
	if shape == 1 {
		return "[" + list(len(keys), func(int) string { return drawJSON(t, depth-1) }) + "]"
	}
	return "{" + list(len(keys), func(i int) string { return fmt.Sprintf("%q:%s", keys[i], drawJSON(t, depth-1)) }) + "}"
}

func TestEveryDifferenceIsFoundAndCanBeRuledOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		legacy, port := drawJSON(t, 3), drawJSON(t, 3)
		diffs := diffJSON(t, legacy, port, nil)
		a, _ := native(parse(t, legacy))
		b, _ := native(parse(t, port))
		if reflect.DeepEqual(a, b) != (diffs == nil) {
			t.Fatalf("%s and %s: %v", legacy, port, diffs)
		}
		var pasted []Rule
		for _, d := range diffs {
			pasted = append(pasted, Rule{Path: d.Path, As: "ignored"})
		}
		rules, err := Compile(pasted)
		if left := diffJSON(t, legacy, port, rules); err != nil || left != nil {
			t.Fatalf("%s and %s with %v: %v, %v", legacy, port, pasted, left, err)
		}
	})
}
