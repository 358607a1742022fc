package message

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestCopyFromSharesNothing(t *testing.T) {
	text := []byte("GET/a?bhostA: b")
	src := Request{Method: text[:3], Target: text[3:7], Host: text[7:11], Length: 5,
		Header: Header{{Name: text[11:12], Value: text[14:], Line: text[11:]}, {Name: text[11:12], Value: text[:0]}}}
	var dst Request
	dst.CopyFrom(&src)
	clear(text)
	got := fmt.Sprintf("%s %s %s %s %d %s", dst.Method, dst.Path(), dst.Query(), dst.Host, dst.Length, dst.Header)
	if want := "GET /a b host 5 [{A b A: b} {A  }]"; got != want || dst.Header[1].Line != nil {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		a, b           string
		fold, variable bool
	}{
		{"x-USER", "X-User", true, true}, {"x_user", "X-User", false, true}, {"X-Use", "X-User", false, false},
		{"\u212a", "k", false, false}, {"[", "{", false, false},
	} {
		if EqualFold([]byte(c.a), c.b) != c.fold || SameVariable([]byte(c.a), c.b) != c.variable {
			t.Errorf("%+v", c)
		}
	}
}

func FuzzQueryValue(f *testing.F) {
	for _, query := range []string{"a=1&k=x%20y+z&k=2", "%6b=%41", "k", "kk=1&&k==", "k=%4", "k=%"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		got := QueryValue([]byte("kept"), []byte(query), "k")
		// A request's target has no white space.
		if values, err := url.ParseQuery(query); err == nil && !strings.ContainsAny(query, " \t") && string(got) != "kept"+values.Get("k") {
			t.Errorf("%q: got %q, want %q", query, got, values.Get("k"))
		}
	})
}
