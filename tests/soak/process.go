//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// ports are fixed, since the network is the soak's own, and below those that outgoing connections take.
var ports = map[string]int{
	"redis": 6379, "nats": 4222, "legacy-1": 5001, "legacy-2": 5002, "go-1": 6001, "go-2": 6002, "go-alone": 6003,
	"shop-1": 7001, "shop-2": 7002, "blog-1": 7003, "steady": 8000, "restless": 9000, "steady-host": 8010, "restless-host": 9010,
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// process is a server that can be killed and started again. It writes to NAME.log.
type process struct {
	name      string
	args, env []string
	pid       int
}

// start returns once the server takes connections.
func (p *process) start() error {
	log, err := os.OpenFile(p.name+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), p.env...), log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.pid = cmd.Process.Pid
	go func() { _ = cmd.Wait() }()
	return p.await(func() error {
		conn, err := net.Dial("tcp", loopback(ports[p.name]))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// await is await, but gives up as soon as the server has ended.
func (p *process) await(check func() error) error {
	var ended error
	err := await(func() error {
		if running(p.pid) {
			return check()
		}
		log := p.log()
		ended = fmt.Errorf("%s has ended, and its log ends with:\n%s", p.name, log[max(0, len(log)-600):])
		return nil
	})
	return errors.Join(err, ended)
}

func (p *process) log() []byte {
	text, _ := os.ReadFile(p.name + ".log")
	return text
}

// end sends a signal, and returns once the process is gone.
func end(pid int, signal syscall.Signal) error {
	if err := syscall.Kill(pid, signal); err != nil {
		return fmt.Errorf("process %d: %w", pid, err)
	}
	return awaitEnd(pid)
}

func awaitEnd(pid int) error {
	return await(func() error {
		if running(pid) {
			return fmt.Errorf("process %d has not ended", pid)
		}
		return nil
	})
}

// running reports whether a process has threads left, and so may hold a port or a lock.
func running(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && (!bytes.Contains(status, []byte("State:\tZ")) || !bytes.Contains(status, []byte("Threads:\t1\n")))
}
