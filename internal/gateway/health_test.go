package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/testrig"
)

func TestLeastConnectionsAvoidsTheBusyServer(t *testing.T) {
	t.Parallel()
	slow := hang(t, "slow")
	r := start(t, bare, "["+slow.url+", "+says(t, "quick")+"], balance: least-connections")
	held := r.dial()
	held.send(get)
	eventually(t, "the slow server has a request", func() bool { return slow.waiting.Load() == 1 })
	c := r.dial() // on one connection, each request has ended before the next is read
	for range 10 {
		c.send(get)
		_, text := c.response(200)
		equal(t, "answer", text, "quick")
	}
	close(slow.release)
	held.response(200)
}

func TestMaxRequestsIsAQuick503(t *testing.T) {
	t.Parallel()
	for settings, reach := range map[string]int64{"max_requests: 2": 2, "max_requests: 2, max_connections: 1": 1} {
		server := hang(t, "ok")
		r := start(t, bare, server.url+", "+settings)
		statuses := make(chan int, 5)
		for range 5 {
			go func() { status, _ := r.do("GET", "/", ""); statuses <- status }()
		}
		equal(t, "refusals while the server hangs", [3]int{<-statuses, <-statuses, <-statuses}, [3]int{503, 503, 503})
		eventually(t, "the rest reach it", func() bool { return server.waiting.Load() == reach })
		close(server.release)
		equal(t, "the rest", [2]int{<-statuses, <-statuses}, [2]int{200, 200})
	}
}

func TestActiveCheck(t *testing.T) {
	t.Parallel()
	var sick [2]atomic.Bool
	server := func(i int) string {
		return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/healthz" && sick[i].Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, i)
		})
	}
	r := start(t, bare, "["+server(0)+", "+server(1)+"], health: {path: /healthz, interval: 10ms, timeout: 10s}")
	answers := func() int { return strings.Count(r.get("/")+r.get("/")+r.get("/")+r.get("/"), "1") }
	logged := func(text string, n int) {
		eventually(t, text, func() bool { return strings.Count(r.log.String(), text) == n })
	}
	sick[0].Store(true)
	logged("status 503", 1)
	equal(t, "answers from the well server", answers(), 4)
	sick[1].Store(true)
	logged("status 503", 2)
	equal(t, "with none well, all serve", answers(), 2)
	sick[0].Store(false)
	logged("passes its health check again", 1)
	equal(t, "answers from the sick server", answers(), 0)
}

func TestSickServerGetsNoneOfTheQueue(t *testing.T) {
	t.Parallel()
	var sick atomic.Bool
	release, waiting := make(chan struct{}), make(chan string, 100)
	server := func(name string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path != "/healthz" {
				waiting <- name
				<-release
			} else if name == "sick" && sick.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	}
	r := start(t, bare, "["+server("sick")+", "+server("well")+"], max_connections: 1, health: {path: /healthz, interval: 10ms, timeout: 10s}")
	together(21, func(i int) {
		if i > 0 {
			r.get("/")
			return
		}
		_, _ = <-waiting, <-waiting
		sick.Store(true)
		eventually(t, "the check fails", func() bool { return strings.Contains(r.log.String(), "status 503") })
		close(release)
	})
	for range 18 {
		equal(t, "server", <-waiting, "well")
	}
}

// breaks returns a server that takes requests and closes without answering.
func breaks(t *testing.T, calls *atomic.Int64) string {
	return testrig.Serve(t, func(_ http.ResponseWriter, req *http.Request) {
		calls.Add(1)
		_, _ = io.Copy(io.Discard, req.Body)
		panic(http.ErrAbortHandler)
	})
}

func TestServerThatKeepsFailingRests(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	r := start(t, bare, "["+breaks(t, &calls)+", "+says(t, "ok")+"]")
	for range 20 {
		r.get("/") // the first few are sent again, to the other server
	}
	if n := calls.Load(); n < 3 || n > 5 {
		t.Errorf("the failing server got %d requests", n)
	}
}

func TestRetriesHaveABudget(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	r := start(t, bare, "["+breaks(t, &calls)+", "+breaks(t, &calls)+"], retry_budget: 10%")
	const requests = 1000
	for range requests {
		status, _ := r.do("GET", "/", "")
		equal(t, "status", status, 502)
	}
	// Ten a second are allowed beside the budget, and this takes nothing like half a minute.
	if retries := calls.Load() - requests; retries < requests/10 || retries > requests/10+350 {
		t.Errorf("%d retries", retries)
	}
}
