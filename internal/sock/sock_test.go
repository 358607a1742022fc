package sock

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"
)

const patience = 20 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns the two ends of a connection.
func pair(t *testing.T) (dialed, accepted *Conn) {
	t.Helper()
	l, err := Listen("127.0.0.1:0", nil)
	must(t, err)
	defer l.Close()
	dialed, err = Dial(netip.MustParseAddrPort(l.Address()), patience, func(*Conn) {})
	must(t, err)
	accepted, err = l.Accept()
	must(t, err)
	for _, c := range []*Conn{dialed, accepted} {
		c.SetTimeout(patience)
		t.Cleanup(func() { _ = c.Close() })
	}
	return dialed, accepted
}

type signal chan struct{}

func (s signal) Wake() { s <- struct{}{} }

// Readiness is reported once, on its edge. A wake-up lost between a short read and the wait would stall these.
func TestNoWakeUpIsLost(t *testing.T) {
	var wg sync.WaitGroup
	for seed := range 8 {
		a, b := pair(t)
		wg.Go(func() {
			_, _ = io.CopyBuffer(b, b, make([]byte, 64))
			b.CloseWrite()
		})
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for turn := range 2000 {
				sent := bytes.Repeat([]byte{byte(turn)}, 1+random.IntN(130))
				got, split := make([]byte, len(sent)), random.IntN(len(sent))
				_, _ = a.Write(sent[:split])
				if _, _ = a.Write(sent[split:]); turn == 1999 {
					a.CloseWrite() // the end arrives together with data
				}
				if _, err := io.ReadFull(a, got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("turn %d: %v", turn, err)
					return
				}
			}
			if _, err := a.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Error("the end: ", err)
			}
		})
	}
	wg.Wait()
}

func TestWritePartsThatDoNotFit(t *testing.T) {
	a, b := pair(t)
	content := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	go func() {
		_, _ = a.WriteParts(content[:8<<20], content[8<<20:len(content)-2], content[len(content)-2:])
		a.CloseWrite()
	}()
	if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, content) {
		t.Errorf("%d bytes arrived: %v", len(got), err)
	}
}

func TestTimeoutLeavesTheConnectionUsable(t *testing.T) {
	a, b := pair(t)
	woken := make(signal, 1)
	// The timer is set for long, so the shorter timeout has to move it.
	if !b.Park(woken) {
		t.Fatal("not parked")
	}
	b.SetTimeout(10 * time.Millisecond)
	<-woken
	for range 2 {
		if _, err := b.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	}
	b.SetTimeout(patience)
	if !b.Quiet(true) {
		t.Error("not quiet before a write")
	}
	_, err := a.Write([]byte("x"))
	must(t, err)
	must(t, b.WaitRead())
	if b.Quiet(false) || b.Park(woken) {
		t.Error("quiet or parked with a byte to read")
	}
}

func TestCloseUnblocksAReader(t *testing.T) {
	_, b := pair(t)
	time.AfterFunc(10*time.Millisecond, func() { _ = b.Close() })
	if _, err := b.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Error(err)
	}
}

func TestDrainAcceptsWhatIsQueued(t *testing.T) {
	l, err := Listen("127.0.0.1:0", nil)
	must(t, err)
	defer l.Close()
	c, err := net.Dial("tcp", l.Address())
	must(t, err)
	defer c.Close()
	l.Drain()
	accepted, err := l.Accept()
	must(t, err)
	defer accepted.Close()
	if accepted.Peer().String() != c.LocalAddr().String() || accepted.Local() != l.Address() {
		t.Errorf("from %s to %s", accepted.Peer(), accepted.Local())
	}
	if _, err := l.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}
