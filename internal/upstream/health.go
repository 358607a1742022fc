package upstream

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	"graft/internal/message"
)

// Health describes the active checks of an upstream's servers.
type Health struct {
	// Path is asked for with GET, and must answer with a 2xx or 3xx.
	Path string
	// Host is sent as such; "" is the server's own address.
	Host              string
	Interval, Timeout time.Duration
	// Changed, if set, is told when a server falls sick, with the cause, or recovers.
	Changed func(server string, cause error)
}

// sickAfter is how many checks in a row a server has to fail. One that it passes makes it well.
const sickAfter = 2

// check runs until ctx ends. Its connections are its own, and over HTTP/1 are not kept, so they take no place of a client's
// and pin no worker.
func (p *Pool) check(ctx context.Context) {
	health := &p.settings.Health
	probes := NewPool(Settings{TLS: p.settings.TLS, ConnectTimeout: health.Timeout, IdleTimeout: health.Timeout})
	defer probes.Close()
	ticker := time.NewTicker(health.Interval)
	defer ticker.Stop()
	for failed := map[*server]int{}; ; {
		p.mu.Lock()
		servers := p.own().servers
		p.mu.Unlock()
		causes := make([]error, len(servers))
		var wg sync.WaitGroup
		for i, s := range servers {
			wg.Go(func() { causes[i] = probes.probe(ctx, s.Address, health) })
		}
		if wg.Wait(); ctx.Err() != nil {
			return
		}
		before := failed
		failed = map[*server]int{}
		for i, s := range servers {
			if causes[i] != nil {
				failed[s] = before[s] + 1
			}
			if p.setSick(s, failed[s] >= sickAfter) && health.Changed != nil {
				health.Changed(s.label, causes[i])
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (p *Pool) setSick(s *server, sick bool) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed, s.sick = s.sick != sick, sick
	return changed
}

func (p *Pool) probe(ctx context.Context, address Address, health *Health) error {
	host := []byte(cmp.Or(health.Host, "localhost"))
	if health.Host == "" && address.Path == "" {
		host = []byte(net.JoinHostPort(address.Host, strconv.Itoa(int(address.Port))))
	}
	req := &message.Request{Method: []byte("GET"), Target: []byte(health.Path), Host: host, Header: message.Header{
		{Name: []byte("Host"), Value: host}, {Name: []byte("User-Agent"), Value: []byte("graft-health")},
	}}
	var call Call
	var upload Upload
	upload.ResetTo(nil, nil)
	defer context.AfterFunc(ctx, call.Cancel)()
	options := &Options{Timeout: health.Timeout, Total: true, Group: p.NewGroup([]Address{address}, false)}
	if failure := call.Do(p, req, &upload, options); failure != nil {
		return failure.Err
	}
	defer call.Close()
	if call.Response.Status >= 400 {
		return statusError(call.Response.Status)
	}
	return nil
}

type statusError int

func (e statusError) Error() string { return "status " + strconv.Itoa(int(e)) }
