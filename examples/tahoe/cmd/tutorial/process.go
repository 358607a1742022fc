package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// tied has the attributes of every server.
var tied *syscall.SysProcAttr

// process is a server that the tutorial started.
type process struct {
	*exec.Cmd
	address, log string
	gone         chan struct{}
}

func (t *tutorial) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Dir = dir
	return cmd
}

// output runs a command, which must succeed.
func (t *tutorial) output(cmd *exec.Cmd) []byte {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	claim(err == nil, "%s: %v\n%s%s", strings.Join(cmd.Args, " "), err, out, &complaints)
	return out
}

// start runs a server that will listen on address, and logs to a file in its folder. It does not wait.
func (t *tutorial) start(cmd *exec.Cmd, address, log string) *process {
	p := &process{Cmd: cmd, address: address, log: filepath.Join(cmd.Dir, log), gone: make(chan struct{})}
	file := get(os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer file.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = file, file, tied
	get(cmd.StdinPipe()) // Tahoe ends when its input does
	must(cmd.Start())
	go func() {
		defer close(p.gone)
		_ = cmd.Wait() // it shows in ProcessState
	}()
	t.running = append(t.running, p)
	return p
}

// listening waits until the processes take connections, on loopback alone.
func (t *tutorial) listening(processes ...*process) {
	for _, p := range processes {
		t.await(p.log+" to listen", func() bool {
			select {
			case <-p.gone:
				log, _ := os.ReadFile(p.log)
				must(fmt.Errorf("%s: %s\n%s", p.log, p.ProcessState, log[max(len(log)-3000, 0):]))
			default:
			}
			conn, err := net.Dial("tcp", p.address)
			return err == nil && conn.Close() == nil
		})
	}
	t.checkListeners(processes...)
}

// stop ends some processes in the course of a step.
func (t *tutorial) stop(processes ...*process) {
	t.checkListeners()
	terminate(processes)
}

func terminate(processes []*process) {
	for _, p := range processes {
		_ = p.Process.Signal(syscall.SIGTERM) // it may be gone
		defer time.AfterFunc(10*time.Second, func() { _ = p.Process.Kill() }).Stop()
	}
	for _, p := range processes {
		<-p.gone
	}
}

// stopFrom ends all but the first processes.
func (t *tutorial) stopFrom(n int) {
	terminate(t.running[n:])
	t.running = t.running[:n]
}

func (t *tutorial) await(what string, done func() bool) {
	for began := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		must(t.ctx.Err())
		claim(time.Since(began) < 5*time.Minute, "gave up waiting for %s", what)
	}
}

// freeAddress returns one below the range of outgoing ports, which could take it while Python starts.
func (t *tutorial) freeAddress() (address string) {
	for range 1000 {
		if address = fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000)); t.taken[address] {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil {
			must(l.Close())
			t.taken[address] = true
			return address
		}
	}
	panic(failure{fmt.Errorf("cannot listen on %s, or on any other port", address)})
}

func write(path, text string) {
	must(os.MkdirAll(filepath.Dir(path), 0o700))
	must(os.WriteFile(path, []byte(text), 0o600))
}
