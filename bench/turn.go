//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A turn is one contender, running, and the work to give it.
type turn struct {
	*rig
	work      work
	contender contender
	setup     *setup
	script    string       // for wrk
	client    *http.Client // speaks the work's protocol
	proxy     *process
	registrar *registrar // nil unless the contender has registered routes
}

// startTurn returns a contender that is ready for load. The caller must stop it.
func (r *rig) startTurn(ctx context.Context, w work, c contender) (*turn, error) {
	t := &turn{rig: r, work: w, contender: c, client: client}
	if err := t.start(ctx); err != nil {
		defer t.stop()
		return nil, t.blame(err)
	}
	return t, nil
}

func (t *turn) start(ctx context.Context) (err error) {
	if err := t.prepare(); err != nil {
		return err
	}
	if t.contender.routes > 0 {
		if t.registrar, err = startRegistrar(ctx, t); err != nil {
			return err
		}
	}
	ready := answersOK(t.client, t.url("/small"))
	if t.contender.isGraft {
		ready = answersOK(client, "http://"+t.setup.Admin+"/health")
	}
	cpus := t.proxyCPU
	if t.contender.spreads {
		cpus += "," + t.loadCPU
	}
	if t.proxy, err = start(ctx, t.setup.Dir, cpus, t.contender.command(t.setup), ready); err != nil {
		return err
	}
	if t.registrar != nil {
		if err := t.registrar.load(ctx, t); err != nil {
			return err
		}
	}
	return t.checkJob(ctx)
}

// stop undoes as much of start as was done.
func (t *turn) stop() {
	if t.proxy != nil {
		t.proxy.stop()
	}
	if t.registrar != nil {
		t.registrar.stop()
	}
	if t.setup != nil {
		// Access logs are large, and writing them to disk would disturb later turns.
		os.RemoveAll(t.setup.Dir)
	}
}

// blame adds the contender's name and log to err, unless it is nil.
func (t *turn) blame(err error) error {
	if err == nil {
		return nil
	}
	if t.proxy != nil {
		err = t.proxy.withLog(err)
	}
	return fmt.Errorf("%s: %w", t.contender.name, err)
}

// prepare gives the contender its folder, addresses and configuration.
func (t *turn) prepare() error {
	w, c := t.work, t.contender
	addrs, err := freeAddresses(3)
	if err != nil {
		return err
	}
	s := &setup{
		Variant: c.variant, Listen: addrs[0], Admin: addrs[1], Origin: t.origin, Cores: 1, Migrates: c.migrates,
		Busy: w.busy, Clients: w.busy + w.idle, HTTP2: w.streams > 0, Reconnects: w.reconnects,
	}
	if s.Bin, err = filepath.Abs(t.bin); err != nil {
		return err
	}
	if s.Dir, err = os.MkdirTemp(t.dir, c.name); err != nil {
		return err
	}
	t.setup = s
	if w.tls {
		s.TLS, t.client = t.certificate, t.certificate.client(s.HTTP2)
	}
	if w.tokens > 0 {
		if _, err = t.tokens(w.tokens); err != nil {
			return err
		}
	}
	if c.spreads {
		s.Cores = 2
	}
	if c.verifies {
		s.Tokens, t.client = t.signed, bearing(t.client, t.signed.spare)
	}
	if c.logs {
		s.AccessLog = filepath.Join(s.Dir, "access.log")
	}
	if c.routes > 0 {
		s.NATS = addrs[2]
	}
	if t.script, err = writeConf(s.Dir, "wrk.lua", t.scriptData()); err == nil && c.conf != "" {
		s.Conf, err = writeConf(s.Dir, c.conf, s)
	}
	return err
}

func (t *turn) url(path string) string { return t.setup.Scheme() + "://" + t.setup.Listen + path }

// get asks the contender for a path on a host.
func (t *turn) get(ctx context.Context, host, path string) (string, error) {
	return get(ctx, t.client, t.url(path), func(req *http.Request) { req.Host = host })
}

// checkJob makes sure that the contender does the same job as the others.
func (t *turn) checkJob(ctx context.Context) error {
	if t.contender.verifies {
		if err := t.checkVerifies(ctx); err != nil {
			return err
		}
	}
	host := t.setup.Listen
	if t.work.manyHosts {
		host = routeHost(0)
	}
	forwarded := host + " 127.0.0.1 " + t.setup.Scheme() + " "
	for path, want := range map[string]string{t.work.path: t.origin.replies[t.work.path], "/forwarded": forwarded + host} {
		got, err := t.get(ctx, host, path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		// A registered route gets Gorouter's headers, among which there is no X-Forwarded-Host.
		if t.registrar != nil && got == forwarded {
			got += host
		}
		if got != want && (!t.contender.migrates || got != t.origin.GoJSON) {
			return fmt.Errorf("%s: got %.100q (%d bytes), want %.100q (%d bytes)", path, got, len(got), want, len(want))
		}
	}
	return nil
}

// admin asks graft's admin port for a path.
func (t *turn) admin(ctx context.Context, c *http.Client, path string) (string, error) {
	token, err := os.ReadFile(filepath.Join(t.setup.Dir, "data", "admin.token"))
	if err != nil {
		return "", err
	}
	return get(ctx, c, "http://"+t.setup.Admin+path, func(req *http.Request) {
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	})
}

// scrapeEvery reads graft's metrics as Prometheus does, on a kept connection and
// accepting gzip, until stop is called. That returns how many scrapes were answered.
func (t *turn) scrapeEvery(ctx context.Context, period time.Duration) (stop func() int) {
	if !t.contender.isGraft {
		return func() int { return 0 }
	}
	ctx, cancel := context.WithCancel(ctx)
	answered := make(chan int)
	go func() {
		scraper := &http.Client{Transport: &http.Transport{}}
		defer scraper.CloseIdleConnections()
		// The first is half a period in, so that a turn of n periods has n scrapes.
		for n, next := 0, time.Now().Add(period/2); ; next = next.Add(period) {
			select {
			case <-time.After(time.Until(next)):
				if _, err := t.admin(ctx, scraper, "/metrics"); err == nil {
					n++
				}
			case <-ctx.Done():
				answered <- n
				return
			}
		}
	}()
	return func() int {
		cancel()
		return <-answered
	}
}
