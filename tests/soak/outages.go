//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// outage is a fault that lasts until it is mended.
type outage struct {
	name string
	// of names what it takes away. Two outages of one thing never overlap.
	of    string
	begin func(*rig) (mend func() error, err error)
}

// beside are the outages that may also come on top of another. None of them excuses a failure.
var beside = []outage{
	{"Redis killed", "redis", func(g *rig) (func() error, error) { return g.withoutRedis(g.kill("redis")) }},
	{"Redis hung", "redis", func(g *rig) (func() error, error) { return g.withoutRedis(g.hang("redis")) }},
	{"NATS killed", "nats", func(g *rig) (func() error, error) { return g.kill("nats") }},
	{"NATS hung", "nats", func(g *rig) (func() error, error) { return g.hang("nats") }},
	{"steady's disk full", "disk", func(g *rig) (func() error, error) { return g.fill(g.steady) }},
	{"restless's disk full", "disk", func(g *rig) (func() error, error) { return g.fill(g.restless) }},
}

var outages = append([]outage{
	{"legacy server killed", "origin", func(g *rig) (func() error, error) { return g.killOrigin(pick(g.random, "legacy-1", "legacy-2")) }},
	{"Go server killed", "origin", func(g *rig) (func() error, error) { return g.killOrigin(pick(g.random, "go-1", "go-2")) }},
	{"registered server killed", "origin", func(g *rig) (func() error, error) { return g.killOrigin(pick(g.random, "shop-1", "shop-2")) }},
	{"only Go server killed", "origin", (*rig).killGo},
	{"descriptors exhausted", "descriptors", (*rig).starve},
}, beside...)

func (g *rig) kill(name string) (restart func() error, err error) {
	return g.servers[name].start, end(g.servers[name].pid, syscall.SIGKILL)
}

func (g *rig) hang(name string) (resume func() error, err error) {
	pid := g.servers[name].pid
	return func() error { return syscall.Kill(pid, syscall.SIGCONT) }, syscall.Kill(pid, syscall.SIGSTOP)
}

func (g *rig) withoutRedis(mend func() error, err error) (func() error, error) {
	g.redisAway = true
	return func() error { g.redisAway = false; return mend() }, err
}

// killOrigin excuses only the requests that the server may have had. Another server is there for the rest.
func (g *rig) killOrigin(name string) (restart func() error, err error) {
	defer g.excuse(excuse{fault: "a server's death", covers: func(x *exchange) bool {
		switch sideOf(name) {
		case "go":
			return x.migration != "" && x.upstream != "function" && (x.migration == "guarded") == (name == "go-alone")
		default:
			return x.upstream == sideOf(name)
		}
	}})()
	return g.kill(name)
}

// killGo has legacy answer in Go's place, and then the guard roll back.
func (g *rig) killGo() (restart func() error, err error) {
	defer g.excuse(excuse{covers: func(x *exchange) bool { return x.migration == "guarded" }, fallbacksOnly: true})()
	g.stages.expect("guarded", state{"shadow", true})
	if restart, err = g.killOrigin("go-alone"); err != nil {
		return nil, err
	}
	return restart, errors.Join(g.awaitStages(g.steady), g.awaitStages(g.restless))
}

// fill takes all the room on a replica's disk, and like a runaway log goes on taking whatever comes free.
func (g *rig) fill(r *replica) (free func() error, err error) {
	path := r.path("disk/filler")
	filler, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	block := make([]byte, 64<<10)
	take := func() (err error) {
		for err == nil {
			_, err = filler.Write(block)
		}
		if errors.Is(err, syscall.ENOSPC) {
			return nil
		}
		return err
	}
	stop, stopped := make(chan struct{}), make(chan error)
	err, g.full[r] = take(), true
	go func() {
		var err error
		for {
			select {
			case <-stop:
				stopped <- err
				return
			case <-time.After(200 * time.Millisecond):
				err = errors.Join(err, take())
			}
		}
	}()
	return func() error {
		close(stop)
		g.full[r] = false
		return errors.Join(<-stopped, filler.Close(), os.Remove(path))
	}, err
}

// starve has the steady replica use up its descriptors, on requests that are never answered. Each takes two, so the
// limit on clients is not met first.
func (g *rig) starve() (relieve func() error, err error) {
	r := g.steady
	excused := g.excuse(excuse{fault: "no descriptors", covers: func(x *exchange) bool { return x.replica == r.name }})
	g.starved = true
	var flood []net.Conn
	_, err = r.awaitLine(func() error {
		for range openFiles * 2 / 3 {
			conn, err := net.Dial("tcp", loopback(r.Plain))
			if err != nil {
				return err
			}
			flood = append(flood, conn)
			_ = conn.(*net.TCPConn).SetLinger(0) // a client that only closes may still want its answer
			_, _ = fmt.Fprint(conn, "GET /plain/0?hang HTTP/1.1\r\nHost: soak\r\n\r\n")
			time.Sleep(time.Millisecond)
		}
		return nil
	}, "too many open files")
	return func() error {
		defer excused()
		for _, conn := range flood {
			_ = conn.Close()
		}
		g.starved = false
		return r.await(func() error {
			metrics, err := r.metrics()
			if open := metrics["process_open_fds"]; open > openFiles/2 {
				err = fmt.Errorf("%s has %v descriptors, though the clients have left", r.name, open)
			}
			return err
		})
	}, err
}
