// Package probe tells a host about the Go runtime that serves it, and does what makes that runtime hard to fork.
package probe

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	atInit  = os.Getenv("PROBE_VALUE")
	counter atomic.Int64
	sink    atomic.Pointer[[]byte]
)

func init() {
	if os.Getenv("PROBE_INIT") == "panic" {
		panic("the probe cannot start")
	}
	if pid, err := strconv.Atoi(os.Getenv("PROBE_ALARM")); err == nil {
		_ = syscall.Kill(pid, syscall.SIGALRM)
	}
}

// Pid returns the process that Go runs in.
func Pid() int { return os.Getpid() }

// Uid returns the user that Go runs as.
func Uid() int { return os.Geteuid() }

// Next counts its calls.
func Next() int { return int(counter.Add(1)) }

// Echo returns its argument.
func Echo(text string) string { return text }

// AtInit returns PROBE_VALUE as the package saw it when it was initialised.
func AtInit() string { return atInit }

// Random returns draws from each of the runtime's sources.
func Random() string { return fmt.Sprint(rand.Uint64(), " ", maphash.String(maphash.MakeSeed(), "")) }

// Setenv sets a variable in Go's environment.
func Setenv(name, value string) error { return os.Setenv(name, value) }

// Churn keeps the runtime allocating, collecting, starting threads and changing its environment, for good.
func Churn() {
	go func() {
		for ; ; time.Sleep(time.Millisecond) {
			block := make([]byte, 256<<10)
			sink.Store(&block)
			for range 100 {
				_ = os.Setenv("PROBE_CHURN", fmt.Sprint(rand.Uint64()))
			}
			_, _ = net.LookupPort("tcp", "http")
			go runtime.LockOSThread() // which ends its thread
		}
	}()
}

// Preempt collects garbage beside a loop that only a signal can stop.
func Preempt() {
	var started, stop atomic.Bool
	go func() {
		for started.Store(true); !stop.Load(); {
		}
	}()
	for !started.Load() {
		runtime.Gosched()
	}
	runtime.GC()
	stop.Store(true)
}

// Compute sends a process a signal many times, while it checks sums on small stacks. It reports whether they were right.
func Compute(pid, signal int) bool {
	right := true
	for range 50 {
		_ = syscall.Kill(pid, syscall.Signal(signal))
		time.Sleep(time.Microsecond)
		sums := make(chan int, 8)
		for range cap(sums) {
			go func() { sums <- sum(2000) }()
		}
		right = right && sum(2000) == 2001000
		for range cap(sums) {
			right = <-sums == 2001000 && right
		}
	}
	return right
}

// Flood is Compute with more signals than Perl lets wait.
func Flood(pid, signal int) {
	for range 10 {
		Compute(pid, signal)
	}
}

func sum(n int) int {
	if n == 0 {
		return 0
	}
	return n + sum(n-1)
}

// SignalOwnThread sends a signal to a thread that Go started, as the kernel may do with one that is sent to the process.
func SignalOwnThread(signal int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	sent := make(chan error)
	go func() { sent <- syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.Signal(signal)) }()
	return <-sent
}

// Fault reads through a nil pointer.
func Fault() int {
	var p *int
	return *p
}

// BreakPipe writes to a pipe that nobody reads, from the caller's thread and from one of Go's.
func BreakPipe() error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	r.Close()
	_, _ = w.WriteString("x")
	failed := make(chan error)
	go func() {
		_, err := w.WriteString("x")
		failed <- err
	}()
	return <-failed
}

// Terminate starts a program, sends it SIGTERM and returns how it ended.
func Terminate() (string, error) {
	command := exec.Command("sleep", "20")
	if err := command.Start(); err != nil {
		return "", err
	}
	_ = command.Process.Signal(syscall.SIGTERM)
	return fmt.Sprint(command.Wait()), nil
}

var waiting, cancelled atomic.Int64

// Interrupt sends a process a signal, unless that is 0, and waits for its context to end.
func Interrupt(ctx context.Context, pid, signal int) error {
	_ = syscall.Kill(pid, syscall.Signal(signal))
	waiting.Add(1)
	<-ctx.Done()
	cancelled.Add(1)
	return ctx.Err()
}

// Waiting counts the calls of Interrupt.
func Waiting() int { return int(waiting.Load()) }

// Cancelled counts the contexts that Interrupt saw end.
func Cancelled() int { return int(cancelled.Load()) }

// Block sends a process a signal, and returns only after Unblock.
func Block(pid, signal int) {
	_ = syscall.Kill(pid, syscall.Signal(signal))
	<-unblocked
}

var unblocked = make(chan struct{})

// Unblock ends one Block.
func Unblock() { unblocked <- struct{}{} }

// Die adds a byte to a file, and kills the process that Go runs in.
func Die(path string) {
	if file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = file.WriteString("x")
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	time.Sleep(time.Minute)
}

// Apply returns what a callback does.
func Apply(f func() int) int { return f() }

// Log writes to stderr.
func Log(text string) { fmt.Fprintln(os.Stderr, text) }

var listener net.Listener

// Listen opens a port on loopback, whose connections are each sent "go".
func Listen() (port int, err error) {
	if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return 0, err
	}
	go func(l net.Listener) {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			_, _ = io.Copy(c, strings.NewReader("go"))
			c.Close()
		}
	}(listener)
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// Unlisten closes that port.
func Unlisten() error { return listener.Close() }

// Box is a handle.
type Box struct {
	value int
	_     *int // keeps it out of the blocks that tiny objects share, where a finaliser may never run
}

var boxes atomic.Int64

// NewBox returns a box that holds a value.
func NewBox(value int) *Box {
	b := &Box{value: value}
	boxes.Add(1)
	runtime.SetFinalizer(b, func(*Box) { boxes.Add(-1) })
	return b
}

// Value returns what the box holds.
func (b *Box) Value() int { return b.value }

// Boxes collects garbage, and counts the boxes of all hosts that have not been finalised.
func Boxes() int {
	runtime.GC()
	return int(boxes.Load())
}

// Goroutines counts them.
func Goroutines() int { return runtime.NumGoroutine() }

// Profile starts Go's CPU profiler, which takes SIGPROF.
func Profile() error { return pprof.StartCPUProfile(io.Discard) }

// Hurry has the runtime signal its own threads as often as it can, for good.
func Hurry() {
	go func() {
		for {
			Preempt()
		}
	}()
}
