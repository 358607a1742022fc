package route

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"
)

func pattern(t *testing.T, text string) Pattern {
	t.Helper()
	p, err := ParsePattern(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func view(raw string) *Path {
	p := new(Path)
	p.Parse([]byte(raw))
	return p
}

func TestMatch(t *testing.T) {
	var table Table[string]
	for name, r := range map[string]Rule{
		"root":     {Path: pattern(t, "/")},
		"a":        {Path: pattern(t, "/a/")},
		"a exact":  {Path: pattern(t, "/a"), Exact: true},
		"a/b":      {Path: pattern(t, "/a/b")},
		"a/id":     {Path: pattern(t, "/a/{id}")},
		"a/id/c":   {Path: pattern(t, "/a/{id}/c")},
		"id/b/d":   {Path: pattern(t, "/{x}/b/d")},
		"get":      {Path: pattern(t, "/m"), Methods: []string{"GET"}},
		"post":     {Path: pattern(t, "/m"), Methods: []string{"POST"}},
		"get n":    {Path: pattern(t, "/n"), Methods: []string{"GET"}},
		"head n":   {Path: pattern(t, "/n"), Methods: []string{"HEAD"}},
		"escaped":  {Path: pattern(t, "/caf%C3%A9")},
		"host":     {Host: "shop", Path: pattern(t, "/a")},
		"host ip6": {Host: "[::1]", Path: pattern(t, "/")},
	} {
		if rival, ok := table.Add(r, name); !ok {
			t.Fatalf("%s clashes with %s", name, rival)
		}
	}
	for request, want := range map[string]string{
		"GET h /": "root", "GET h /ab": "root", "GET h /A": "root", "OPTIONS h *": "root",
		"GET h /a": "a exact", "GET h /a/": "a exact", "GET h /a/b": "a/b", "GET h /a/x": "a/id", "GET h /a/x/y": "a/id",
		"GET h /a/b/c": "a/id/c", "GET h /a/b/d": "id/b/d", "GET h /../../a/%2e%2E/a//b": "a/b", "GET h /a%2Fb": "root",
		"GET h /m": "get", "HEAD h /m": "get", "POST h /m": "post", "PUT h /m": "root", "HEAD h /n": "head n",
		"GET h /café": "escaped", "GET SHOP:80 /a/b/c": "host", "GET shop /m": "get", "GET [::1]:80 /a": "host ip6",
	} {
		parts := strings.Split(request, " ")
		if got, _ := table.Match([]byte(parts[1]), []byte(parts[0]), view(parts[2])); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
	for _, r := range []Rule{{Path: pattern(t, "/a/{other}/")}, {Path: pattern(t, "/m"), Methods: []string{"PUT", "GET"}}} {
		if _, ok := table.Add(r, ""); ok {
			t.Errorf("%s was added twice", r.Path)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for _, text := range []string{"", "a", "/a{id}", "/{}", "/{a}{b}", "/{rest...}", "/a/*", "/a?b", "/a/../b", "/%2e"} {
		if _, err := ParsePattern(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// holdPath checks the view against the standard library's, and that stripping a prefix leaves the rest of the view.
func holdPath(t *testing.T, raw string) {
	t.Helper()
	join := func(p *Path, from int) (text string) {
		for i := from; i < p.Len(); i++ {
			text += "/" + string(p.Segment(i))
		}
		return text
	}
	p := view(raw)
	if decoded, err := url.PathUnescape(raw); err == nil && !strings.Contains(strings.ToLower(raw), "%2f") {
		if got, want := join(p, 0), strings.TrimSuffix(path.Clean(decoded), "/"); got != want {
			t.Fatalf("%q: got %q, want %q", raw, got, want)
		}
	}
	for n := 1; n <= p.Len(); n++ {
		rest := raw[p.PrefixLen(n):]
		if got, want := join(view("/guard"+rest), 0), "/guard"+join(p, n); got != want {
			t.Fatalf("%q without %d segments is %q, which is seen as %q", raw, n, rest, got)
		}
	}
}

func TestPathProperties(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"/", "/", "/", ".", "..", "%2e", "%2F", "a", "%61", "%", "+"}
	for range 5000 {
		raw := "/"
		for range random.IntN(12) {
			raw += pieces[random.IntN(len(pieces))]
		}
		holdPath(t, raw)
	}
}

func FuzzPath(f *testing.F) {
	f.Add("a/%2e%2e//b%2Fc/./d")
	f.Fuzz(func(t *testing.T, raw string) { holdPath(t, "/"+raw) })
}

type witness struct {
	found bool
	path  string
	asked func()
}

func (w witness) Found() bool { return w.found }

func (w witness) Secret() (secret [MaxDepth]bool) {
	if w.asked != nil {
		w.asked()
	}
	for i, path := 0, view(w.path); i < min(path.Len(), MaxDepth); i++ {
		secret[i] = string(path.Segment(i)) == "hush"
	}
	return secret
}

func TestWitnessIsAskedOnceWithNoLockHeld(t *testing.T) {
	var n Namer
	raw, asked := strings.Repeat("/hush/a", 6), 0
	got := n.Append(nil, []byte("GET"), &Rule{}, view(raw), witness{true, raw, func() {
		asked++
		n.Append(nil, []byte("GET"), &Rule{}, view("/other"), witness{})
	}})
	if asked != 1 || string(got) != "GET "+strings.Repeat("/{id}/a", 6) {
		t.Errorf("asked %d times for %s", asked, got)
	}
}

func TestNames(t *testing.T) {
	var n Namer
	root := &Rule{Path: pattern(t, "/")}
	for raw, want := range map[string]string{
		"/":                       "GET /",
		"//v2/users/17/":          "GET /v2/users/{id}",
		"/img/1234.png":           "GET /img/{id}",
		"/a/hush":                 "GET /a/{id}",
		"/a/%7Bb%7D%20%1b*%2F":    "GET /a/%7Bb%7D%20%1B%2A%2F",
		strings.Repeat("/d", 500): "GET " + strings.Repeat("/d", MaxDepth) + "/" + Rest,
		"/o/123e4567-e89b-12d3-a456-426614174000/items": "GET /o/{id}/items",
	} {
		got := string(n.Append(nil, []byte("GET"), root, view(raw), witness{found: true, path: raw}))
		if _, _, path := SplitName(got); got != want || pattern(t, path).Len() != min(view(raw).Len(), MaxDepth+1) {
			t.Errorf("%.50s: got %q, want %q", raw, got, want)
		}
	}
	named := &Rule{Host: "shop", Path: pattern(t, "/2024/{user}")}
	if got := n.Append(nil, []byte("WHAT"), named, view("/2024/ann/x"), witness{found: true}); string(got) != "OTHER shop/2024/{user}/x" {
		t.Errorf("got %q", got)
	}
}

func TestWordsThatKeepComingAreIDs(t *testing.T) {
	var n Namer
	requests := map[string]int64{}
	see := func(raw string, found bool) {
		requests[string(n.Append(nil, []byte("GET"), &Rule{}, view(raw), witness{found: found}))]++
	}
	for i := range 26 * 26 * 4 {
		word := fmt.Sprintf("name%c%c%c", 'g'+i%4, 'a'+i/4%26, 'a'+i/104)
		see("/"+word, false) // a scanner
		see("/users/"+word+"/posts", true)
		if i%5 == 0 {
			see("/users/me", true)
		}
	}
	see("/late", true)
	if len(requests) > maxSiblings+maxUnknownSiblings+5 {
		t.Errorf("%d endpoints", len(requests))
	}
	folded := map[string]int64{}
	for old, name := range Refold(requests) {
		if !strings.HasPrefix(name, "GET /name") {
			folded[name] += requests[old]
		}
	}
	if got, want := fmt.Sprint(folded), "map[GET /...:2684 GET /late:1 GET /users/me:541 GET /users/{id}/posts:2704]"; got != want {
		t.Errorf("got %.300s, want %s", got, want)
	}
}
