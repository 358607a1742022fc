//go:build bulk

package limits

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"graft/internal/memory/memorytest"
	"graft/internal/testrig"
)

func init() { capped = true }

// newLeastRig has the lowest cap under which the gateway is promised to serve. The pages of its binary count too.
func newLeastRig(t *testing.T) *rig {
	r := newRig(t, 64)
	r.graft = memorytest.Uncached(t, r.graft, r.dir)
	return r
}

// build runs compilers, which are not on trial and so have no cap.
func build(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%.2000s", cmd, err, output)
	}
}

// wantPeak fails a test if the gateway has ever had more than so many MB resident.
func (g *gateway) wantPeak(most int) {
	if peak := g.peak(); peak == 0 || peak > most {
		g.t.Errorf("the peak is %d MB, and may be %d", peak, most)
	}
}

func (g *gateway) stop() {
	g.t.Logf("the gateway's peak: %d MB resident", g.peak())
	testrig.Must(g.t, g.cmd.Process.Signal(syscall.SIGTERM))
	testrig.Must(g.t, g.cmd.Wait())
}

func (g *gateway) database(name string) *sql.DB {
	db, err := sql.Open("sqlite", g.path("graft-data/"+name)+"?_pragma=busy_timeout(60000)")
	testrig.Must(g.t, err)
	return db
}

// fill restarts the gateway with more rows in a database, which would take too long to make one by one. n counts them from 1.
func (g *gateway) fill(name string, count int, insert string) {
	g.stop()
	db := g.database(name)
	_, err := db.Exec(`WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM numbers WHERE n < ?) `+insert+` FROM numbers`, count)
	testrig.Must(g.t, err)
	testrig.Must(g.t, db.Close())
	g.serve()
}

func (g *gateway) stored(name, query string) (value string) {
	db := g.database(name)
	defer db.Close()
	testrig.Must(g.t, db.QueryRow(query).Scan(&value))
	return value
}

// metric returns the value of one, which is named without graft_.
func (g *gateway) metric(name string) int {
	_, rest, _ := strings.Cut(g.api("GET", "/metrics", ""), "\ngraft_"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(line, 64)
	if err != nil {
		g.t.Fatal("there is no metric ", name)
	}
	return int(value)
}

// flood sends the requests with some numbers in a row, without waiting for their answers, and counts those by status. head
// gives a request's target and fields.
func (g *gateway) flood(from, to int, head func(i int) (target, fields string)) string {
	conn := dial(g.t, g.Listen[0])
	defer conn.Close()
	testrig.Must(g.t, conn.SetDeadline(time.Now().Add(5*patience)))
	go func() {
		requests := bufio.NewWriterSize(conn, 64*kb)
		for i := from; i < to; i++ {
			target, fields := head(i)
			fmt.Fprintf(requests, "GET %s HTTP/1.1\r\nHost: h\r\n%s\r\n", target, fields)
		}
		_ = requests.Flush()
	}()
	statuses, answers := map[int]int{}, bufio.NewReader(conn)
	for i := from; i < to; i++ {
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			g.t.Fatalf("request %d: %v", i, err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		statuses[response.StatusCode]++
	}
	return fmt.Sprint(statuses)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500s, want %v", what, fmt.Sprint(got), want)
	}
}

// word returns a different one for each number, which is not taken for an id.
func word(n int) string {
	return "w" + strings.Map(func(digit rune) rune { return digit - '0' + 'g' }, strconv.Itoa(n))
}

// hung is a server that reads requests, and answers none until it is released.
type hung struct {
	url     string
	waiting atomic.Int32
	release func()
}

func hang(t *testing.T) *hung {
	released := make(chan struct{})
	h := &hung{release: sync.OnceFunc(func() { close(released) })}
	h.url = testrig.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		h.waiting.Add(1)
		select {
		case <-released:
		case <-r.Context().Done():
		}
	})
	return h
}

// settles wants a count to reach a limit, and to be there still when any more have had time to come.
func settles(t *testing.T, what string, limit int, count func() int) {
	t.Helper()
	testrig.Await(t, what, func() bool { return count() >= limit })
	time.Sleep(time.Second)
	equal(t, what, count(), limit)
}

func (h *hung) settlesAt(t *testing.T, limit int) {
	t.Helper()
	settles(t, "requests at the server", limit, func() int { return int(h.waiting.Load()) })
}
