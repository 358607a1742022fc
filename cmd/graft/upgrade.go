package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// An upgrade starts the binary again with the same arguments, and with the descriptors that upgradeVariable describes.
// The new process writes readyWord or an error to a pipe, and closes it. Both accept connections until the old one has
// read that. tableflip does the like, but refuses an upgrade while the process before last still holds a WebSocket.
const (
	upgradeVariable = "GRAFT_UPGRADE"
	readyWord       = "ready\n"
)

// bequest is the value of upgradeVariable. Its JSON form is read by a later graft.
type bequest struct {
	Report  int      `json:"report"`
	Lock    int      `json:"lock"`
	Sockets []socket `json:"sockets"`
}

// inheritance is what an upgrade has given this process. It is empty after an ordinary start.
type inheritance struct {
	report, lock *os.File
	sockets      []socket
}

func inherit() (*inheritance, error) {
	text := os.Getenv(upgradeVariable)
	if text == "" {
		return new(inheritance), nil
	}
	var b bequest
	if err := json.Unmarshal([]byte(text), &b); err != nil || min(b.Report, b.Lock) <= syscall.Stderr {
		return nil, fmt.Errorf("%s is for graft's own use: unset it", upgradeVariable)
	}
	syscall.CloseOnExec(b.Report)
	syscall.CloseOnExec(b.Lock)
	for _, s := range b.Sockets {
		syscall.CloseOnExec(s.FD)
	}
	in := &inheritance{os.NewFile(uintptr(b.Report), "upgrade"), os.NewFile(uintptr(b.Lock), "lock"), b.Sockets}
	return in, os.Unsetenv(upgradeVariable)
}

// tell gives the old process the outcome of the start, if it has not had it yet.
func (in *inheritance) tell(failure error) {
	if in.report == nil {
		return
	}
	word := readyWord
	if failure != nil {
		word = failure.Error()
	}
	_, _ = io.WriteString(in.report, word)
	_ = in.report.Close()
	in.report = nil
}

// ownPath returns the path by which this binary was started, with its links unresolved: an upgrade may repoint them.
func ownPath() string {
	resolved, _ := os.Executable()
	path, err := exec.LookPath(os.Args[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	named, _ := os.Stat(path)
	running, _ := os.Stat(resolved)
	if err != nil || running != nil && !os.SameFile(named, running) {
		return resolved
	}
	return path
}

// startSuccessor returns the id of a new process once that is serving. After an error there is no such process.
func startSuccessor(ctx context.Context, path string, lock *os.File, held []socket) (pid int, err error) {
	report, reporter, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer report.Close()
	files := []uintptr{0, 1, 2, reporter.Fd(), lock.Fd()}
	b := bequest{Report: 3, Lock: 4}
	for _, s := range held {
		s.FD, files = len(files), append(files, uintptr(s.FD))
		b.Sockets = append(b.Sockets, s)
	}
	text, _ := json.Marshal(b)
	// Package exec takes only os.File, and would make the sockets block, in this process too.
	pid, err = syscall.ForkExec(path, append([]string{path}, os.Args[1:]...), &syscall.ProcAttr{
		Env: append(os.Environ(), upgradeVariable+"="+string(text)), Files: files, Sys: successorAttributes(),
	})
	_ = reporter.Close()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	process, _ := os.FindProcess(pid) // which always succeeds on Unix

	defer context.AfterFunc(ctx, func() { _ = report.Close() })()
	word, _ := io.ReadAll(io.LimitReader(report, 64<<10))
	if string(word) == readyWord {
		go func() { _, _ = process.Wait() }()
		return pid, nil
	}
	_ = process.Kill()
	ending := "ended"
	if state, err := process.Wait(); err == nil {
		ending += " with " + state.String()
	}
	if len(word) > 0 {
		return 0, errors.New(strings.TrimSpace(string(word)))
	}
	return 0, cmp.Or(context.Cause(ctx), fmt.Errorf("%s %s before it served", path, ending))
}
