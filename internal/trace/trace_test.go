package trace

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// FuzzParse holds the parser against the standard's grammar.
func FuzzParse(f *testing.F) {
	const valid = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for _, seed := range []string{
		valid, valid + "-", valid[:54], strings.ToUpper(valid), "ff" + valid[2:], "cc" + valid[2:] + "-more", "cc" + valid[2:] + "x",
		valid[:53] + "ff", valid[:3] + strings.Repeat("0", 32) + valid[35:], valid[:36] + strings.Repeat("0", 16) + valid[52:], "",
	} {
		f.Add([]byte(seed))
	}
	grammar := regexp.MustCompile(`(?s)^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		parts := grammar.FindStringSubmatch(string(text))
		want := parts != nil && parts[1] != "ff" && (parts[1] != "00" || parts[4] == "") &&
			strings.Trim(parts[2], "0") != "" && strings.Trim(parts[3], "0") != ""
		c, ok := Parse(text)
		if ok != want {
			t.Fatalf("%q: valid is %v", text, ok)
		}
		if made := c.Append(nil); ok {
			if again, _ := Parse(made); again != c || string(made[2:53]) != string(text[2:53]) {
				t.Fatalf("%q became %q", text, made)
			}
		}
	})
}

func TestRequestIDs(t *testing.T) {
	id := AppendRequestID(nil)
	if !regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`).Match(id) {
		t.Errorf("%s is no UUID", id)
	}
	for text, want := range map[string]bool{
		string(id): true, "Root=1-67891233-abcdef": true, "": false, "a b": false, `a"`: false, "<a>": false, "\xe9": false,
		strings.Repeat("a", maxRequestID+1): false,
	} {
		if IsRequestID([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestCollectorThatHangsCostsOnlySpans(t *testing.T) {
	release := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer collector.Close()
	defer close(release)
	var e Exporter
	e.Open(collector.URL, "graft")
	for range 3 * maxWaiting {
		e.Add(&Span{Context: New(true)})
	}
	if dropped, cause := e.Dropped(); dropped < maxWaiting || !errors.Is(cause, errBlocked) {
		t.Error(dropped, cause)
	}
	e.Close()
	if dropped, _ := e.Dropped(); dropped != 3*maxWaiting {
		t.Error("dropped in all: ", dropped)
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	var posts atomic.Int32
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer collector.Close()
	var e Exporter
	e.Open(collector.URL, "graft")
	e.Add(&Span{Context: New(true)})
	e.Close()
	if dropped, cause := e.Dropped(); dropped != 1 || posts.Load() != 1 {
		t.Error(dropped, cause, posts.Load())
	}
}
