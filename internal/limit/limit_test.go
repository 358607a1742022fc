package limit

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"graft/internal/testrig"
)

var home = netip.MustParseAddr("192.0.2.1")

// replica is Counters with a clock that the test can put forward.
type replica struct {
	*Counters
	t     *testing.T
	dir   string
	ahead *atomic.Int64
	rule  Login
	close func()
}

func start(t *testing.T, dir string, server *testrig.Redis) *replica {
	r := &replica{t: t, dir: dir, ahead: new(atomic.Int64)}
	r.rule = Login{Failures: 3, AddressFailures: 10, Window: time.Hour, Lease: 10 * time.Minute, Route: "/login"}
	var client *redis.Client
	if server != nil {
		client = redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1})
		t.Cleanup(func() { _ = client.Close() })
	}
	var err error
	r.Counters, err = open(dir, client, new(testrig.Log).Logger(), func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) })
	testrig.Must(t, err)
	r.close = sync.OnceFunc(func() { testrig.Must(t, r.Close()) })
	t.Cleanup(r.close)
	if server != nil {
		testrig.Await(t, "Redis", r.Sharing)
	}
	return r
}

// onEachStore runs a test with two processes that share a data folder, and with two replicas that share a Redis.
func onEachStore(t *testing.T, test func(t *testing.T, a, b *replica)) {
	t.Run("SQLite", func(t *testing.T) {
		a := start(t, t.TempDir(), nil)
		test(t, a, start(t, a.dir, nil))
	})
	t.Run("Redis", func(t *testing.T) {
		server := testrig.StartRedis(t)
		test(t, start(t, t.TempDir(), server), start(t, t.TempDir(), server))
	})
}

// try makes an attempt, and returns the wait that it was told of and the lockouts that it began.
func (r *replica) try(name string, from netip.Addr, outcome Outcome) (time.Duration, []Lockout) {
	a, wait, err := r.Begin(&r.rule, strings.Split(name, ","), from)
	var began []Lockout
	if a != nil {
		began, err = r.End(a, outcome)
	}
	if err != nil {
		r.t.Error(err)
	}
	return wait, began
}

// play makes attempts, each written as a name and a sign: - fails, + succeeds, ? is undecided and ! must be refused.
func (r *replica) play(script string) {
	r.t.Helper()
	for i, step := range strings.Fields(script) {
		name, sign := step[:len(step)-1], step[len(step)-1]
		if wait, _ := r.try(name, home, map[byte]Outcome{'-': Failed, '+': Succeeded}[sign]); wait > 0 != (sign == '!') {
			r.t.Fatalf("step %d of %q was told to wait %v", i+1, script, wait)
		}
	}
}

func (r *replica) listed() string {
	all, err := r.Lockouts()
	testrig.Must(r.t, err)
	var names []string
	for _, l := range all {
		names = append(names, l.Kind+" "+l.Name)
	}
	return strings.Join(names, ", ")
}

func TestOnlyFailuresCount(t *testing.T) {
	onEachStore(t, func(t *testing.T, a, b *replica) {
		a.play("ann+ ann+ ann+ ann+ ann? ann? ann? ann? ann- ann- ann+ ann- ANN-")
		_, began := b.try(" Ann ", home, Failed)
		wait, _ := a.try("ann", home, Succeeded)
		if len(began) != 1 || began[0].Name != "ann" || wait < 50*time.Minute || wait > time.Hour || a.listed() != "account ann" {
			t.Errorf("began %v, waits %v, listed %q", began, wait, a.listed())
		}
		a.play("bob+")
		if lifted, err := a.Lift([]string{""}, "aNN"); err != nil || len(lifted) != 1 || b.listed() != "" {
			t.Errorf("lifted %v, %v; listed %q", lifted, err, b.listed())
		}
		b.play("ann+")
	})
}

func TestWindowSlides(t *testing.T) {
	onEachStore(t, func(_ *testing.T, a, _ *replica) {
		a.play("ann-")
		a.ahead.Store(int64(40 * time.Minute))
		a.play("ann- ann- ann!")
		a.ahead.Store(int64(61 * time.Minute))
		a.play("ann- ann!")
	})
}

func TestSuccessUnderAnotherSpellingOrRouteForgivesNothing(t *testing.T) {
	onEachStore(t, func(_ *testing.T, a, b *replica) {
		b.rule.Route = "/forum/login"
		a.play("ann- eve,ann- ANN+ eve,ann+")
		b.play("ann+")
		a.play("ann- ann!")
		b.play("ann!")
		b.rule.Host = "other.example"
		b.play("ann+")
	})
}

func TestAddressLimit(t *testing.T) {
	onEachStore(t, func(t *testing.T, a, b *replica) {
		for i := range 10 { // successes in between do not help, nor do other addresses of one /64
			from := netip.MustParseAddr(fmt.Sprint("2001:db8::", i+1))
			a.try(fmt.Sprint("user", i), from, Failed)
			a.try("own", from, Succeeded)
		}
		if wait, _ := b.try("", netip.MustParseAddr("2001:db8::ffff"), Failed); wait == 0 || b.listed() != "address 2001:db8::" {
			t.Errorf("waits %v, listed %q", wait, b.listed())
		}
		b.play("user1+")
		if lifted, _ := b.Lift([]string{""}, "2001:db8::7"); len(lifted) != 1 || a.listed() != "" {
			t.Errorf("lifted %v", lifted)
		}
	})
}

func TestParallelAttempts(t *testing.T) {
	onEachStore(t, func(t *testing.T, a, b *replica) {
		for outcome, want := range map[Outcome]int32{Failed: 3, Succeeded: 24} {
			var admitted, lockouts atomic.Int32
			var group sync.WaitGroup
			for i := range 24 {
				group.Go(func() {
					wait, began := []*replica{a, b}[i%2].try(fmt.Sprint("user", outcome), home, outcome)
					if lockouts.Add(int32(len(began))); wait == 0 {
						admitted.Add(1)
					}
				})
			}
			if group.Wait(); admitted.Load() != want || lockouts.Load() == 1 != (outcome == Failed) {
				t.Errorf("outcome %d: %d went through, and %d lockouts began", outcome, admitted.Load(), lockouts.Load())
			}
		}
	})
}

func TestAttemptsOfAKilledProcessLapse(t *testing.T) {
	onEachStore(t, func(t *testing.T, a, b *replica) {
		for range 3 {
			_, _, err := a.Begin(&a.rule, []string{"ann"}, home)
			testrig.Must(t, err)
		}
		b.ahead.Store(int64(a.rule.Lease + time.Second))
		b.play("ann+")
	})
}

func TestAnAttemptThatOutlastsItsLeaseNeedsAPlaceAgain(t *testing.T) {
	onEachStore(t, func(t *testing.T, a, _ *replica) {
		slow, _, err := a.Begin(&a.rule, []string{"ann"}, home)
		testrig.Must(t, err)
		a.ahead.Add(int64(a.rule.Lease + time.Second))
		if wait, err := a.Hold(slow); wait != 0 || err != nil {
			t.Error("with places free:", wait, err)
		}
		a.ahead.Add(int64(a.rule.Lease + time.Second))
		a.play("ann- ann- ann-")
		if wait, err := a.Hold(slow); wait < time.Minute || err != nil {
			t.Error("after a lockout:", wait, err)
		}
	})
}

func TestFailuresSurviveARestartOfGatewayAndRedisTogether(t *testing.T) {
	server := testrig.StartRedis(t)
	a := start(t, t.TempDir(), server)
	a.play("ann- ann- ann-")
	a.close()
	server.Kill()
	server.Restart() // with no memory
	start(t, a.dir, server).play("ann!")
}

func TestCountsSurviveARestart(t *testing.T) {
	a, hourly := start(t, t.TempDir(), nil), NewRate("/search", 2, time.Hour, 2)
	a.play("ann- ann- ann- bob- bob-")
	a.Take(hourly, []byte("k"))
	a.close()
	b := start(t, a.dir, nil)
	b.play("ann! bob- bob!")
	if first, second := b.Take(hourly, []byte("k")), b.Take(hourly, []byte("k")); first != 0 || second < 25*time.Minute {
		t.Errorf("told to wait %v and %v", first, second)
	}
}

func TestRedisOutage(t *testing.T) {
	server := testrig.StartRedis(t)
	a, b, hourly := start(t, t.TempDir(), server), start(t, t.TempDir(), server), NewRate("/", 2, time.Hour, 2)
	a.play("ann- ann- bob- bob-")
	a.Take(hourly, nil)
	server.Kill()
	a.play("ann- ann!")
	if a.Take(hourly, nil) != 0 || a.Take(hourly, nil) == 0 || a.listed() != "account ann" {
		t.Error("the counts were lost with Redis")
	}
	if _, err := a.Lift([]string{""}, "eve"); !errors.Is(err, ErrAway) {
		t.Error("lifting without Redis:", err)
	}
	server.Restart() // with no memory
	testrig.Await(t, "Redis", func() bool { return a.Sharing() && b.Sharing() && b.listed() == "account ann" })
	b.play("ann! bob- bob!")

	server.Signal(syscall.SIGSTOP)
	a.play("cy- cy- cy- cy!")
	server.Signal(syscall.SIGCONT)
	testrig.Await(t, "Redis", func() bool { return a.Sharing() && b.Sharing() })
	b.play("cy!")
}

func TestSweepBoundsTheFailures(t *testing.T) {
	a := start(t, t.TempDir(), nil)
	a.play("ann- ann- ann-")
	a.ahead.Store(int64(time.Minute))
	a.play("bob- bob- bob-")
	rows := func() (n int) {
		testrig.Must(t, a.local.Value(&n, `SELECT (SELECT count(*) FROM attempts) + (SELECT count(*) FROM lockouts)`))
		return n
	}
	testrig.Must(t, a.local.sweep(a.now().UnixMilli(), 6))
	a.play("bob! ann?")
	some := rows()
	testrig.Must(t, a.local.sweep(a.now().Add(2*time.Hour).UnixMilli(), 6))
	if some != 7 || rows() != 0 {
		t.Errorf("%d rows were left, and then %d", some, rows())
	}
}

func TestRate(t *testing.T) {
	server := testrig.StartRedis(t)
	alone := start(t, t.TempDir(), nil)
	for _, replicas := range [][]*replica{{alone}, {start(t, t.TempDir(), server), start(t, t.TempDir(), server)}} {
		rate := NewRate("/search", 6, time.Hour, 20)
		var passed atomic.Int32
		var group sync.WaitGroup
		for i := range 60 {
			group.Go(func() {
				if wait := replicas[i%len(replicas)].Take(rate, []byte("ann")); wait == 0 {
					passed.Add(1)
				}
			})
		}
		group.Wait()
		r := replicas[0]
		wait := r.Take(rate, []byte("ann"))
		if passed.Load() != 20 || wait < 5*time.Minute || wait > 10*time.Minute || r.Take(rate, []byte("bob")) != 0 ||
			r.Take(NewRate("/other", 6, time.Hour, 20), []byte("ann")) != 0 {
			t.Errorf("with %d replicas, %d passed and the next waits %v", len(replicas), passed.Load(), wait)
		}
	}
	alone.ahead.Store(int64(21 * time.Minute))
	rate := NewRate("/search", 6, time.Hour, 20)
	for i := range 3 {
		if wait := alone.Take(rate, []byte("ann")); wait == 0 != (i < 2) {
			t.Errorf("after 21 minutes at 6 an hour, request %d waits %v", i+1, wait)
		}
	}
}

func TestMillionsOfKeysAllocBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	c, rate, before := &Counters{now: time.Now}, NewRate("/", 5, time.Hour, 5), heap()
	for range 5 {
		c.Take(rate, []byte("held"))
	}
	var key []byte
	for i := range 1_600_000 {
		if key = strconv.AppendInt(key[:0], int64(i), 10); c.Take(rate, key) != 0 {
			t.Fatal("a new key was refused")
		}
	}
	if grown := heap() - before; grown > 50<<20 || c.Take(rate, []byte("held")) == 0 {
		t.Errorf("the keys take %d MB, or the flood has freed a key", grown>>20)
	}
	if n := testing.AllocsPerRun(100, func() { c.Take(rate, key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestFold(t *testing.T) {
	for want, spellings := range map[string][]string{
		"alice":                      {"ALICE", " alice\t\n", "ａｌｉｃｅ", "al\u200bice", "alıce", "alice\x00x", "\u00a0Alice"},
		"josé strauss":               {"JOSÉ  Strauß", "jose\u0301\tstrauss", "jos\xe9 strauss"},
		strings.Repeat("a", maxName): {strings.Repeat("A", 5000)},
	} {
		for _, spelling := range spellings {
			if got := Fold(spelling); got != want {
				t.Errorf("%q folds to %q", spelling, got)
			}
		}
	}
}
