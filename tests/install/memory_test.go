//go:build linux

package install

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"graft/internal/memory/memorytest"
	"graft/internal/testrig"
)

const memoryCap = 64_000_000

func number(t *testing.T, text, label string) int {
	t.Helper()
	found := regexp.MustCompile(`(?m)^` + label + `\s+([\d.e+]+)`).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no %s in\n%.2000s", label, text)
	}
	n, _ := strconv.ParseFloat(found[1], 64)
	return int(n)
}

// serveCapped starts a gateway under the cap, and returns it with the check that it has kept within that. Without a cgroup it
// gets the limit that one would give it, and the check is of its peak resident size.
func serveCapped(t *testing.T, legacy, port string) (g *gateway, check func()) {
	u := newUser(t, packaged)
	u.configure(legacy, port)
	group, err := memorytest.New(t, memoryCap)
	if err != nil {
		t.Log(err)
		u.env = append(u.env, fmt.Sprint("GOMEMLIMIT=", memoryCap/2))
		g = u.serve()
	} else {
		env := u.env
		u.env = append(u.env, "PATH="+filepath.Dir(memorytest.Uncached(t, packaged, u.home)))
		g = u.serve(func(pid int) { testrig.Must(t, group.Add(pid)) })
		u.env = env
	}
	return g, func() {
		if g.ended.Err() != nil {
			t.Fatal("the gateway was killed")
		}
		if limit := number(t, fetch(t.Context(), g.admin+"/metrics", "", ""), "go_gc_gomemlimit_bytes"); limit > memoryCap/2 || limit < memoryCap/2-1<<16 {
			t.Errorf("Go's limit is %d", limit)
		}
		status := readFile(t, fmt.Sprintf("/proc/%d/status", g.pid))
		peak, files := number(t, status, "VmHWM:")<<10, number(t, status, "RssFile:")<<10
		t.Logf("in a cgroup: %v; peak resident size %d MB; %d MB are now pages of the binary", group != nil, peak/1e6, files/1e6)
		// The kernel would take back pages of the binary, of which it maps many that are never used. A quarter of the cap is left for them.
		if group == nil && peak-files > memoryCap*3/4 {
			t.Error("that would not fit under the cap")
		}
	}
}

// load makes requests on many connections, and fails unless legacy's answer comes to each.
func (g *gateway) load(connections, each int, path, want string) {
	var clients sync.WaitGroup
	for c := range connections {
		clients.Go(func() {
			for i := range each {
				if got := fetch(g.Context(), fmt.Sprintf("%s%s/%d", g.url, path, c*each+i), "", ""); got != "200 "+want {
					g.Errorf("%s: %.200s", path, got)
					return
				}
			}
		})
	}
	clients.Wait()
}

const item, reordered, wrong = `{"sku":"SKU-104729","price":4.95}`, `{"price":4.95,"sku":"SKU-104729"}`, `{"price":"4.95","sku":"SKU-104729"}`

func byPath(answers map[string]string) func(*http.Request) string {
	return func(r *http.Request) string { return answers[strings.Split(r.URL.Path, "/")[1]] }
}

func items(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestShadowsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	legacy := map[string]string{"small": items(30, item), "wrong": items(30, item), "large": items(3000, item)}
	port := map[string]string{"small": items(30, reordered), "wrong": items(30, wrong), "large": items(3000, reordered)}
	g, check := serveCapped(t, side(t, byPath(legacy)), side(t, byPath(port)))
	g.load(200, 15, "/small", legacy["small"])
	g.load(20, 25, "/wrong", legacy["wrong"])
	g.load(10, 5, "/large", legacy["large"])
	check()
	testrig.Await(t, "comparisons", func() bool {
		c := g.counts("all")
		return c.Eligible == 3550 && c.Compared > 500
	})
	check()
	t.Logf("%+v", g.counts("all"))
}

// Without a cap, graft would hold 96 MB of answers for the Go side, and compare the largest of them.
func TestHungSideAndLargeAnswersUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	sizes := map[string]int{"hung": 10_000, "large": 5_000, "huge": 90_000}
	legacy, port := map[string]string{}, map[string]string{}
	for name, n := range sizes {
		legacy[name], port[name] = items(n, item), items(n, reordered)
	}
	mended := make(chan struct{})
	g, check := serveCapped(t, side(t, byPath(legacy)), side(t, func(r *http.Request) string {
		select {
		case <-mended:
		case <-r.Context().Done():
		}
		return byPath(port)(r)
	}))
	g.load(20, 20, "/hung", legacy["hung"])
	close(mended)
	for _, name := range []string{"large", "huge"} {
		testrig.Await(t, "comparisons", func() bool { return g.counts("all").settled() })
		g.load(2, 3, "/"+name, legacy[name])
	}
	testrig.Await(t, "comparisons", func() bool { return g.counts("all").settled() })
	check()
	if c := g.counts("all"); c.Eligible != 412 || c.Compared < 6 || c.Mismatched > 0 || c.Skipped["memory"] < 300 {
		t.Errorf("%+v", c)
	}
}

func (c counts) settled() bool {
	for _, n := range c.Skipped {
		c.Eligible -= n
	}
	return c.Eligible == c.Compared
}
