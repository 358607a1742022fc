package testrig

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Redis is a redis-server. It keeps nothing on disk, unless its arguments say so. Its methods are for the test's own
// goroutine.
type Redis struct {
	// Addr is its host and port, which stay the same when it is started again.
	Addr string

	t      testing.TB
	dir    string
	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartRedis starts a redis-server with more arguments, such as "--appendonly", "yes", and waits until it serves.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r := &Redis{t: t, dir: t.TempDir(), args: args}
	t.Cleanup(r.Kill)
	// Another process may take the port before the server does.
	for range 5 {
		if r.Addr = FreeAddr(t); r.start() {
			return r
		}
	}
	t.Fatalf("redis-server did not start:\n%s", r.log())
	return nil
}

// URL returns the server as the configuration names it.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Kill ends the server with SIGKILL, if it runs, and waits until it is gone.
func (r *Redis) Kill() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill()
		<-r.exited
		r.cmd = nil
	}
}

// Signal sends the running server a signal. SIGSTOP makes it hang, until SIGCONT.
func (r *Redis) Signal(signal os.Signal) {
	r.t.Helper()
	if err := r.cmd.Process.Signal(signal); err != nil {
		r.t.Fatal(err)
	}
}

// Restart kills the server if it runs, starts it again on the same port, and waits until it serves.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Kill()
	// The port may be lent to an outgoing connection for a moment.
	for deadline := time.Now().Add(patience); !r.start(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("redis-server did not start again:\n%s", r.log())
		}
	}
}

func (r *Redis) logFile() string { return filepath.Join(r.dir, "redis.log") }

func (r *Redis) log() []byte {
	text, _ := os.ReadFile(r.logFile())
	return text
}

// start reports whether the server came to serve. Its own log says so: whatever answers on the port may be another's.
func (r *Redis) start() bool {
	r.t.Helper()
	_ = os.Remove(r.logFile())
	host, port, _ := net.SplitHostPort(r.Addr)
	args := []string{"--bind", host, "--port", port, "--dir", r.dir, "--logfile", r.logFile(), "--save", ""}
	cmd, exited := exec.Command("redis-server", append(args, r.args...)...), make(chan struct{})
	if err := cmd.Start(); err != nil {
		r.t.Fatalf("%v: run scripts/need.sh redis-server", err)
	}
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	r.cmd, r.exited = cmd, exited
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			r.cmd = nil
			return false
		case <-time.After(5 * time.Millisecond):
		}
		if bytes.Contains(bytes.ToLower(r.log()), []byte("ready to accept connections")) {
			return true
		}
	}
	r.Kill()
	return false
}
