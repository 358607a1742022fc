//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// process is a server and whatever it forks, as one process group.
type process struct {
	pid    int
	name   string
	log    string
	exited chan struct{}
}

// pinned prepares a command to run on the listed cores, in a process group of its own.
// The kernel ends it should the benchmark die without cleaning up.
func pinned(ctx context.Context, cpus string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "taskset", append([]string{"-c", cpus}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// start runs a server with its log in dir, and returns once ready succeeds.
// The server outlives ctx: the caller must stop it.
func start(ctx context.Context, dir, cpus string, args []string, ready func(context.Context) error) (*process, error) {
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := pinned(context.WithoutCancel(ctx), cpus, args)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{pid: cmd.Process.Pid, name: args[0], log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // An early exit is explained by the log.
		close(p.exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for {
		if err = ready(ctx); err == nil {
			return p, nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		p.stop()
		return nil, p.withLog(fmt.Errorf("%s did not come up: %w", p.name, err))
	}
}

func (p *process) stop() {
	// Both signals fail only when the group has already gone.
	_ = syscall.Kill(-p.pid, syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		<-p.exited
	}
}

// withLog adds the end of the server's log to err.
func (p *process) withLog(err error) error {
	log, _ := os.ReadFile(p.log)
	if len(log) == 0 {
		return err
	}
	return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, p.name, log[max(0, len(log)-2000):])
}

// freeAddresses returns n distinct loopback addresses that were free a moment ago.
func freeAddresses(n int) ([]string, error) {
	var addrs []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// answersOK is the test that an HTTP server is ready.
func answersOK(c *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := get(ctx, c, url, func(*http.Request) {})
		return err
	}
}

// get returns the body of a 200 reply to a request, which edit may change first.
func get(ctx context.Context, c *http.Client, url string, edit func(*http.Request)) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	edit(req)
	resp, err := c.Do(req)
	if err != nil {
		return "", err
	}
	return readOK(resp)
}

func readOK(resp *http.Response) (string, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("got %s", resp.Status)
	}
	return string(body), err
}
