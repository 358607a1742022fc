package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// child is a server that the demo started.
type child struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// startChild runs cmd in dir, and returns once readyURL answers 200.
func startChild(ctx context.Context, cmd *exec.Cmd, dir, readyURL string) (*child, error) {
	name := filepath.Base(cmd.Path)
	log, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // stop reports the exit status.
		close(c.exited)
	}()

	err = waitFor(ctx, name+" to start", func() (bool, error) {
		select {
		case <-c.exited:
			return false, fmt.Errorf("%s did not start: %s", name, cmd.ProcessState)
		default:
		}
		r, err := send(ctx, http.MethodGet, readyURL, nil, "")
		return err == nil && r.status == http.StatusOK, nil
	})
	if err != nil {
		return nil, c.stop(err)
	}
	return c, nil
}

// stop ends the server. It returns the demo's error so far, or else the server's
// failure to stop cleanly, followed by the end of the server's log.
func (c *child) stop(err error) error {
	name := filepath.Base(c.cmd.Path)
	// A signal fails only when the process has already gone.
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(15 * time.Second):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
	if err == nil && !c.cmd.ProcessState.Success() {
		err = fmt.Errorf("%s did not stop cleanly: %s", name, c.cmd.ProcessState)
	}
	if log, _ := os.ReadFile(c.log); err != nil && len(log) > 0 {
		return fmt.Errorf("%w\n\nThe log of %s ends:\n%s", err, name, log[max(0, len(log)-2000):])
	}
	return err
}

// waitFor polls until done is true or fails, for at most two minutes.
func waitFor(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
