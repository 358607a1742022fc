//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	manyRoutes    = 100_000
	refreshPeriod = 20 * time.Second
	hostFormat    = "app-%06d.apps.example.com"

	registerSubject = "router.register"
	otherSubject    = "others.register" // as long, so that as many bytes are delivered
)

func routeHost(i int) string { return fmt.Sprintf(hostFormat, i) }

// A registrar is one contender's nats-server, and the publisher of its routes.
type registrar struct {
	server    *process
	conn      *nats.Conn
	sink      *sink
	routes    int
	messages  [][]byte // made beforehand, to spare the load's core
	loadTime  time.Duration
	elapsed   time.Duration // spent refreshing
	refreshed int64         // messages sent in that time
}

func startRegistrar(ctx context.Context, t *turn) (*registrar, error) {
	dir := filepath.Join(t.setup.Dir, "nats")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	r := &registrar{routes: t.contender.routes}
	for i := range manyRoutes {
		r.messages = append(r.messages, registration(i, t.origin.Legacy))
	}
	host, port, err := net.SplitHostPort(t.setup.NATS)
	if err != nil {
		return nil, err
	}
	r.server, err = start(ctx, dir, t.loadCPU, []string{"nats-server", "--addr", host, "--port", port}, func(context.Context) (err error) {
		r.conn, err = nats.Connect("nats://"+t.setup.NATS, nats.NoReconnect())
		return err
	})
	if err != nil {
		return nil, err
	}
	if r.sink, err = newSink(ctx, t.setup.NATS, otherSubject); err != nil {
		r.conn.Close()
		r.server.stop()
		return nil, err
	}
	return r, nil
}

func (r *registrar) stop() {
	r.sink.conn.Close()
	r.conn.Close()
	r.server.stop()
}

// registration is the message for route i, with the fields and tags that Cloud
// Foundry sends for an app. Each route is an app of its own, which leaves a
// router the least to share; there are 20 apps to a space, and 200 to an org.
func registration(i int, address string) []byte {
	host, port, _ := net.SplitHostPort(address) // It is a listener's.
	app, instance := guid("app", i), guid("instance", i)[:28]
	return fmt.Appendf(nil, `{"host":%q,"port":%s,"uris":[%q],"protocol":"http1","app":%[4]q,`+
		`"private_instance_id":%[5]q,"private_instance_index":"0","server_cert_domain_san":%[5]q,`+
		`"availability_zone":"z%[6]d","endpoint_updated_at_ns":%[7]d,"tags":{"component":"route-emitter",`+
		`"app_id":%[4]q,"app_name":"app-%06[8]d","instance_id":"0","organization_id":%[9]q,"organization_name":"org-%[10]d",`+
		`"process_id":%[4]q,"process_instance_id":%[5]q,"process_type":"web","source_id":%[4]q,`+
		`"space_id":%[11]q,"space_name":"space-%[12]d"}}`,
		host, port, routeHost(i), app, instance, i%3+1, 1_700_000_000_000_000_000+int64(i), i,
		guid("org", i/200), i/200, guid("space", i/20), i/20)
}

func guid(kind string, i int) string {
	h := sha256.Sum256(fmt.Append(nil, kind, i))
	return fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
}

// load publishes all the routes in one burst, and times how long graft takes to
// serve the last of them and a sample of the rest.
func (r *registrar) load(ctx context.Context, t *turn) error {
	served := func(i int) error {
		_, err := t.get(ctx, routeHost(i), "/small")
		return err
	}
	// NATS keeps nothing for a subscriber that is yet to come.
	first := func() error { return cmp.Or(r.conn.Publish(registerSubject, r.messages[0]), served(0)) }
	if err := eventually(ctx, time.Now().Add(5*time.Second), first); err != nil {
		return fmt.Errorf("the first route was never served: %w", err)
	}
	began := time.Now()
	for _, message := range r.messages[:r.routes] {
		if err := r.conn.Publish(registerSubject, message); err != nil {
			return err
		}
	}
	for i := r.routes - 1; i >= 0; i -= 499 {
		if err := eventually(ctx, began.Add(30*time.Second), func() error { return served(i) }); err != nil {
			return r.server.withLog(fmt.Errorf("%s was never served: %w", routeHost(i), err))
		}
	}
	r.loadTime = time.Since(began)
	return nil
}

// eventually repeats try until it succeeds, or it is too late.
func eventually(ctx context.Context, deadline time.Time, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if time.Sleep(20 * time.Millisecond); ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// refresh publishes the routes again, in order and at an even rate, until stop is
// called. It runs only in the contender's own slices, so that there are as many
// messages to a request as there would be under unbroken load.
//
// The messages for routes that the contender does not have go to the sink.
func (r *registrar) refresh() (stop func() error) {
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() {
		tick := time.NewTicker(time.Millisecond)
		defer tick.Stop()
		var err error
		for began, before, last := time.Now(), r.elapsed, false; !last && err == nil; {
			select {
			case <-tick.C:
			case <-stopping:
				last = true
			}
			r.elapsed = before + time.Since(began)
			err = r.publishDue()
		}
		stopped <- err
	}()
	return func() error {
		close(stopping)
		return cmp.Or(<-stopped, r.sink.empty())
	}
}

func (r *registrar) publishDue() error {
	for due := int64(r.elapsed / (refreshPeriod / manyRoutes)); r.refreshed < due; r.refreshed++ {
		i, subject := int(r.refreshed%manyRoutes), registerSubject
		if i >= r.routes {
			subject = otherSubject
		}
		if err := r.conn.Publish(subject, r.messages[i]); err != nil {
			return fmt.Errorf("refresh a route: %w", err)
		}
	}
	return nil
}

// checkCount makes sure that graft holds every route.
func (r *registrar) checkCount(ctx context.Context, t *turn) error {
	body, err := t.admin(ctx, client, "/routes")
	if err != nil {
		return fmt.Errorf("/routes: %w", err)
	}
	var routes map[string]json.RawMessage
	if err := json.Unmarshal([]byte(body), &routes); err != nil {
		return fmt.Errorf("/routes: %w", err)
	}
	if len(routes) != r.routes {
		return fmt.Errorf("/routes lists %d routes, want %d", len(routes), r.routes)
	}
	return nil
}
