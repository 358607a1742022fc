package sock

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// scripted is a poller that never runs. A test tells its Conns of events, and begins and finishes its batches.
type scripted struct {
	poller
	t *testing.T
}

func newScripted(t *testing.T) *scripted {
	s := &scripted{t: t}
	if s.batch.uring = newUring(); s.batch.uring != nil {
		t.Cleanup(s.batch.uring.close)
	}
	s.conns.Store(new(table))
	s.batch.begin(Now())
	return s
}

// end is a Conn that may hold writes and be read ahead, with the descriptor of its peer.
type end struct {
	*Conn
	t   *testing.T
	far int
}

func (s *scripted) connect() end {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(s.t, err)
	c := s.add(fds[0], true)
	c.holding, c.brief = true, true
	c.SetTimeout(patience)
	s.t.Cleanup(func() {
		c.Reset()
		_ = unix.Close(fds[1])
	})
	return end{c, s.t, fds[1]}
}

func (e end) write(text string) {
	e.t.Helper()
	_, err := io.WriteString(e.Conn, text)
	must(e.t, err)
}

// expect checks all that the peer can read now, where "$" stands for the end of the stream.
func (e end) expect(want string) {
	e.t.Helper()
	if got := e.take(); got != want {
		e.t.Fatalf("the peer got %.50q, want %.50q", got, want)
	}
}

func (e end) take() (text string) {
	for buffer := make([]byte, 64<<10); ; {
		switch n, errno := receive(e.far, buffer, 0); {
		case errno != 0:
			return text
		case n == 0:
			return text + "$"
		default:
			text += string(buffer[:n])
		}
	}
}

// clog fills the socket behind the Conn's back.
func (e end) clog() {
	for errno := unix.Errno(0); errno == 0; {
		_, errno = send(e.fd, make([]byte, 4<<10), 0)
	}
}

// arrive has the peer send text while the Conn is parked, and reports the event.
func (e end) arrive(text string) {
	e.Park(make(signal, 1))
	_, err := unix.Write(e.far, []byte(text))
	must(e.t, err)
	e.report(event{readable: true})
}

// report delivers an event within the batch.
func (e end) report(what event) {
	what.conn = e.Conn
	events := []event{what}
	e.poller.batch.readAhead(events)
	e.notify(events[0], 0)
}

// read returns all that the Conn can read without another event, in pieces of a size.
func (e end) read(size int) (text string) {
	for buffer := make([]byte, size); ; {
		n, err := e.TryRead(buffer)
		if text += string(buffer[:n]); errors.Is(err, io.EOF) {
			return text + "$"
		}
		if must(e.t, err); n == 0 {
			return text
		}
	}
}

func TestAHeldWriteGoesFirst(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*scripted, end)
		want string
	}{
		"at the batch's end": {func(s *scripted, _ end) { s.batch.finish() }, "a"},
		"before a write":     {func(_ *scripted, e end) { e.write("b") }, "ab"},
		"before parts":       {func(_ *scripted, e end) { _, _ = e.WriteParts([]byte("b"), []byte("c"), nil) }, "abc"},
		"before a shutdown":  {func(_ *scripted, e end) { e.CloseWrite() }, "a$"},
		"before a close":     {func(_ *scripted, e end) { _ = e.Close() }, "a$"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			e, text := s.connect(), []byte("a")
			_, _ = e.Write(text)
			text[0] = '!' // the caller has its buffer back
			e.expect("")
			c.then(s, e)
			e.expect(c.want)
			if s.batch.finish(); strings.Trim(e.take(), "$") != "" {
				t.Error("it was sent twice")
			}
		})
	}
}

func TestWhatIsNotHeld(t *testing.T) {
	s := newScripted(t)
	e, large := s.connect(), strings.Repeat("x", maxHeldSize+1)
	e.write(large)
	e.expect(large)
	e.SetHolding(false)
	e.write("unasked")
	e.expect("unasked")

	e = s.connect()
	e.Closing()
	e.write("last")
	e.expect("last")

	e = s.connect()
	s.batch.finish()
	e.write("late")
	e.expect("late")
}

func TestAFullBundleIsSentAtOnce(t *testing.T) {
	s := newScripted(t)
	var ends []end
	text := func(i int) string { return strings.Repeat(string(rune('A'+i)), maxHeldSize) }
	for i := range maxHeld + 1 {
		ends = append(ends, s.connect())
		ends[i].write(text(i))
	}
	for i, e := range ends[:maxHeld] {
		e.expect(text(i))
	}
	ends[maxHeld].expect("")
	s.batch.finish()
	ends[maxHeld].expect(text(maxHeld))
}

func TestAHeldWriteWaitsForRoom(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(end)
		want      string
	}{
		"open":  {func(end) {}, "held"},
		"shut":  {func(e end) { e.CloseWrite() }, "held$"},
		"reset": {func(e end) { e.Reset() }, "$"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			e, other := s.connect(), s.connect()
			e.clog()
			e.write("held")
			s.batch.finish()
			s.batch.begin(Now())
			other.write("another's, in the same bundle")
			if e.Park(make(signal, 1)); e.Parked() != 0 {
				t.Error("a stop would take it for idle")
			}
			c.meanwhile(e)
			got := strings.TrimLeft(e.take(), "\x00")
			if e.notify(event{writable: true}, 0); !strings.HasSuffix(got, "$") {
				got += e.take()
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// timedOut returns an end that holds "first" with no room for it, and whose next write has timed out.
func timedOut(t *testing.T) end {
	t.Helper()
	e := newScripted(t).connect()
	e.clog()
	e.write("first")
	e.SetTimeout(time.Millisecond)
	if _, err := e.Write([]byte("early")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	return e
}

func TestAWriteWaitsBehindAStuckOne(t *testing.T) {
	e := timedOut(t)
	e.take()
	e.notify(event{writable: true}, 0)
	e.write("second")
	e.CloseWrite()
	e.expect("firstsecond$")
}

// What was reported as written arrives, or else the peer sees an error and not an end.
func TestClosingWithAStuckWrite(t *testing.T) {
	for _, timeout := range []time.Duration{patience, time.Millisecond} {
		a, b := pair(t)
		must(t, unix.SetsockoptInt(a.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1))
		want := 0
		for a.mu.Lock(); !a.held.stuck; want += maxHeldSize {
			a.held.bytes = make([]byte, maxHeldSize)
			a.push()
		}
		a.mu.Unlock()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			a.Settle(timeout)
			_ = a.Close()
		}()
		if timeout != patience {
			<-closed
		}
		if got, err := io.ReadAll(b); (len(got) == want) != (err == nil) || timeout == patience && err != nil {
			t.Errorf("after %s: %d of %d bytes, and %v", timeout, len(got), want, err)
		}
	}
}

func TestASilentPeerIsNotWaitedForTwice(t *testing.T) {
	e := timedOut(t)
	impatience := time.AfterFunc(patience, func() { e.Interrupt(io.EOF) })
	if e.Settle(time.Hour); !impatience.Stop() {
		t.Error("it waited again")
	}
}

func TestAHeldWriteThatFailsFailsTheNext(t *testing.T) {
	s := newScripted(t)
	e := s.connect()
	broken := make(signal, 1)
	e.OnBreak(broken)
	e.write("lost")
	must(t, unix.Shutdown(e.far, unix.SHUT_RD))
	s.batch.finish()
	if e.report(event{readable: true, marked: true}); !e.Lost() || len(broken) == 0 {
		t.Error("the failure went unnoticed")
	}
	s.batch.begin(Now())
	if _, err := e.Write([]byte("next")); !errors.Is(err, unix.EPIPE) {
		t.Error(err)
	}
}

func TestReadingAheadLosesNothing(t *testing.T) {
	for _, size := range []int{1, aheadSize - 1, aheadSize, aheadSize + 1, 3 * aheadSize} {
		for _, piece := range []int{7, aheadSize, 64 << 10} {
			e, text := newScripted(t).connect(), strings.Repeat("0123456789", size)[:size]
			if e.arrive(text); e.ahead.slot == nil || e.Quiet(true) {
				t.Fatal("it was not read ahead, or counts as quiet")
			}
			if got := e.read(piece); got != text || e.ahead.slot != nil {
				t.Errorf("%d bytes in pieces of %d: got %d", size, piece, len(got))
			}
		}
	}
}

func TestWhatFollowsAReadAheadIsNoticed(t *testing.T) {
	s := newScripted(t)
	e := s.connect()
	e.arrive("one")
	e.arrive("two")
	if got := e.read(64); got != "onetwo" {
		t.Error(got)
	}

	e.Park(make(signal, 1))
	_, _ = unix.Write(e.far, []byte("last"))
	must(t, unix.Shutdown(e.far, unix.SHUT_WR))
	e.report(event{readable: true, marked: true})
	if got := e.read(64); got != "last$" {
		t.Error(got)
	}
}

func TestSlotsRunOutAndComeBack(t *testing.T) {
	s := newScripted(t)
	var ends []end
	for i := range len(s.batch.slots) + 1 {
		ends = append(ends, s.connect())
		ends[i].arrive(string(rune('0' + i)))
	}
	s.batch.finish()
	s.batch.begin(Now())
	late := s.connect()
	if late.arrive("late"); late.ahead.slot != nil || late.read(64) != "late" {
		t.Error("a slot was taken from a Conn that had not read it")
	}
	for i, e := range ends {
		if i%2 == 1 {
			_ = e.Close()
			if _, err := e.TryRead(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
				t.Error(err)
			}
		} else if got := e.read(64); got != string(rune('0'+i)) {
			t.Errorf("connection %d read %q", i, got)
		}
	}
	for i := range s.batch.slots {
		if s.batch.slots[i].taken.Load() {
			t.Error("a slot was never given back: ", i)
		}
	}
}

func TestSpliceKeepsTheOrder(t *testing.T) {
	s := newScripted(t)
	dst, src := s.connect(), s.connect()
	src.arrive("ahead")
	if moved, readErr, writeErr := Splice(dst.Conn, src.Conn, 5, nil); moved != 0 || readErr != nil || writeErr != nil {
		t.Fatal(moved, readErr, writeErr)
	}
	dst.write(src.read(64))
	src.arrive(", spliced") // a Conn that was to be spliced from is not read ahead again
	if moved, readErr, writeErr := Splice(dst.Conn, src.Conn, 9, nil); moved != 9 || readErr != nil || writeErr != nil {
		t.Fatal(moved, readErr, writeErr)
	}
	dst.expect("ahead, spliced")
}

func TestCallsTogetherAreAsCallsApart(t *testing.T) {
	for _, setting := range []string{"", "off"} {
		t.Setenv("GRAFT_IO_URING", setting)
		s := newScripted(t)
		if setting == "off" && s.batch.uring != nil {
			t.Error("io_uring is on")
		}
		plain, full, gone, ended := s.connect(), s.connect(), s.connect(), s.connect()
		full.clog()
		must(t, errors.Join(unix.Shutdown(gone.far, unix.SHUT_RD), unix.Shutdown(ended.far, unix.SHUT_WR)))
		for range 3 * maxCalls { // so that the queues wrap
			_, _ = unix.Write(plain.far, []byte("in"))
			calls, room := make([]call, 0, maxCalls), make([]byte, 9)
			for _, e := range []end{plain, full, ended} {
				calls = append(calls, call{fd: e.fd, bytes: room})
			}
			for _, e := range []end{plain, full, gone} {
				calls = append(calls, call{fd: e.fd, bytes: []byte("out"), write: true})
			}
			s.batch.make(calls)
			for i, want := range []call{{n: 2}, {errno: unix.EAGAIN}, {}, {n: 3}, {errno: unix.EAGAIN}, {errno: unix.EPIPE}} {
				if got := calls[i]; got.n != want.n || got.errno != want.errno || string(room[:2]) != "in" {
					t.Fatalf("%q, call %d: %d bytes, %v", setting, i, got.n, got.errno)
				}
			}
			plain.expect("out")
		}
	}
}

// A mistake in the layout would only turn io_uring off, which no other test would notice.
func TestUringIsUsedWhereTheKernelAllowsIt(t *testing.T) {
	t.Setenv("GRAFT_IO_URING", "")
	params := [30]uint32{2: uringSubmitAll}
	fd, errno := result(unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0))
	if errno == 0 {
		closeSocket(fd)
	}
	if used := newScripted(t).batch.uring != nil; used != (errno == 0) {
		t.Errorf("used: %t; the kernel: %v", used, errno)
	}
}

// Enough connections are busy for the real poller to make batches, and each is sent bursts that its socket has no room for.
func TestBatchesUnderLoad(t *testing.T) {
	var wg sync.WaitGroup
	for seed := range 80 {
		a, b := pair(t)
		a.SetHolding(true)
		b.SetHolding(true)
		must(t, unix.SetsockoptInt(b.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1))
		wg.Go(func() {
			_, _ = io.CopyBuffer(b, b, make([]byte, 100+seed*40))
			b.Settle(patience)
			_ = b.Close()
		})
		wg.Go(func() {
			random := rand.NewChaCha8([32]byte{byte(seed)})
			for turn := range 50 {
				sent := make([]byte, 1+random.Uint64()%[]uint64{100, 3000, 100, 12000}[turn%4])
				_, _ = random.Read(sent)
				if _, _ = a.Write(sent); turn == 49 {
					a.CloseWrite()
				}
				got := make([]byte, len(sent))
				if _, err := io.ReadFull(a, got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("connection %d, turn %d: %v", seed, turn, err)
					return
				}
			}
		})
	}
	wg.Wait()
}
