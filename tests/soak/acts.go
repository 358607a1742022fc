//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// act is something that is over when it returns. Each draws the same from the rig's random whatever its outcome, so
// that a seed gives the same episodes.
type act struct {
	name string
	do   func(*rig) (outcome string, err error)
}

var acts = []act{
	{"reload", (*rig).reload},
	{"bad reload", (*rig).reloadBadly},
	{"upgrade", (*rig).upgrade},
	{"bad upgrade", (*rig).upgradeBadly},
	{"replica killed", func(g *rig) (string, error) { return "", g.restart(syscall.SIGKILL) }},
	{"replica restarted", func(g *rig) (string, error) { return "", g.restart(syscall.SIGTERM) }},
	{"sidecar killed", (*rig).killSidecar},
	{"move", (*rig).moveAny},
	{"move", (*rig).moveAny},
	{"rollback", func(g *rig) (string, error) {
		name, r := pick(g.random, "orders", "prices"), pick(g.random, g.replicas()...)
		return name + " on " + r.name, g.rollBack(name, r)
	}},
}

func (r *replica) signal(s syscall.Signal) func() error {
	return func() error { return syscall.Kill(r.pid, s) }
}

const (
	reloadFailed  = "the reload failed"
	upgradeFailed = "the upgrade failed"
)

// reload also rotates the logs.
func (g *rig) reload() (string, error) {
	r := pick(g.random, g.steady, g.steady, g.restless)
	r.Generation++
	_, _ = os.Remove(r.path("disk/access.log")), os.Remove(r.path("disk/events.jsonl"))
	if err := r.configure(); err != nil {
		return "", err
	}
	line, err := r.awaitLine(r.signal(syscall.SIGHUP), "msg=reloaded", reloadFailed)
	switch {
	case err != nil || g.starved && r == g.steady: // which may be unable to open its file
	case strings.Contains(line, reloadFailed):
		err = errors.New(line)
	default:
		_, err = r.get(r.Plain, fmt.Sprint("/generation-", r.Generation))
	}
	return r.name, err
}

func (g *rig) reloadBadly() (string, error) {
	r := pick(g.random, g.replicas()...)
	if err := os.WriteFile(r.path("graft.yaml"), []byte("routes: [{to: nowhere}]"), 0o600); err != nil {
		return "", err
	}
	_, err := r.awaitLine(r.signal(syscall.SIGHUP), reloadFailed)
	return r.name, errors.Join(err, r.configure())
}

// upgrade returns once the old process has ended, which it must as its connections do.
func (g *rig) upgrade() (string, error) {
	r := g.restless
	r.upgrades++
	binary, old := binaries[r.upgrades%2], r.pid
	if err := r.install(binary); err != nil {
		return "", err
	}
	line, err := r.awaitLine(r.signal(syscall.SIGUSR2), "msg=upgraded", upgradeFailed)
	if err != nil {
		return "", err
	}
	_, pid, upgraded := strings.Cut(line, "msg=upgraded pid=")
	if !upgraded && g.full[r] {
		return "refused", nil // since the evidence cannot be handed over
	}
	if r.pid, err = strconv.Atoi(pid); err != nil {
		return "", errors.New(line)
	}
	if path, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", r.pid)); filepath.Base(path) != binary {
		return "", errors.Join(err, fmt.Errorf("the new process runs %q, not %s", path, binary))
	}
	_, lost := g.checkStages(r)
	return "", errors.Join(lost, awaitEnd(old))
}

func (g *rig) upgradeBadly() (string, error) {
	r := g.restless
	if err := r.install("testdata/go.mod"); err != nil {
		return "", err
	}
	_, err := r.awaitLine(r.signal(syscall.SIGUSR2), upgradeFailed)
	return "", errors.Join(err, r.install(binaries[r.upgrades%2]))
}

func (g *rig) restart(signal syscall.Signal) error {
	r := g.restless
	defer g.excuse(excuse{fault: "a replica's absence", covers: func(x *exchange) bool { return x.replica == r.name }})()
	if err := end(r.pid, signal); err != nil {
		return err
	}
	if err := r.start(); err != nil {
		return err
	}
	_, lost := g.checkStages(r)
	return lost
}

// killSidecar returns once the host has started another. Only a write may fail, since legacy can answer the rest.
func (g *rig) killSidecar() (string, error) {
	r := pick(g.random, g.replicas()...)
	pid := 0
	find := func() error {
		text, err := r.get(r.Host, "/sidecar")
		if err == nil {
			pid, err = strconv.Atoi(string(text))
		}
		return err
	}
	if err := find(); err != nil || pid == r.host.pid {
		return "", errors.Join(err, fmt.Errorf("%s has no sidecar", r.host.name))
	}
	calls := func(x *exchange) bool { return x.replica == r.name && x.upstream == "function" }
	defer g.excuse(excuse{covers: calls, fallbacksOnly: true})()
	defer g.excuse(excuse{fault: "a sidecar's death", covers: func(x *exchange) bool { return calls(x) && x.write }})()
	return r.host.name, errors.Join(end(pid, syscall.SIGKILL), r.host.await(find))
}

func (g *rig) moveAny() (string, error) {
	name, r := pick(g.random, "orders", "prices"), pick(g.random, g.replicas()...)
	to := pick(g.random, "legacy", "shadow", "5%", "25%", "25%", "50%", "50%", "100%", "done")
	if g.starved {
		r = g.restless
	}
	if _, settled := g.stages.last(name, g.steady.name); !settled && !g.redisAway {
		return "left out", nil // a rollback that has yet to be shared would rightly beat it
	}
	moved, err := g.move(name, to, r)
	if !moved {
		return "refused", err
	}
	return name + " to " + to + " on " + r.name, err
}

// move holds the command to its word: a move that it refuses may never show, and one that it makes reaches both replicas.
func (g *rig) move(name, to string, r *replica) (moved bool, err error) {
	g.stages.expect(name, state{Stage: to})
	_, err = r.command("move", name, to)
	switch {
	case err != nil && (g.redisAway || g.full[r]):
		g.stages.withdraw(name)
		return false, nil
	case err != nil:
		return false, err
	case g.redisAway:
		return true, fmt.Errorf("%s was moved on %s alone, without Redis", name, r.name)
	}
	g.stages.settle(name, r.name)
	return true, g.awaitShared()
}

// rollBack must work whatever else does not.
func (g *rig) rollBack(name string, r *replica) error {
	last, _ := g.stages.last(name, r.name)
	g.stages.expect(name, last.rolledBack())
	if _, err := r.command("rollback", name); err != nil {
		return err
	}
	if !g.starved || r != g.steady { // or else it may have gone by way of the store
		g.stages.settle(name, r.name)
		return g.awaitShared()
	}
	return nil
}

// awaitShared waits for a change to reach the replicas, if Redis is there and both can be asked.
func (g *rig) awaitShared() error {
	if g.redisAway || g.starved {
		return nil
	}
	return errors.Join(g.awaitStages(g.steady), g.awaitStages(g.restless))
}
