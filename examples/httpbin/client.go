package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// clients is how many requests the demo has in flight.
const clients = 8

// A bare transport follows no redirect and uses no proxy, so nothing leaves the machine.
var transport = &http.Transport{MaxIdleConnsPerHost: clients, DisableCompression: true}

type reply struct {
	status int
	server string
	body   []byte
}

// send makes one request. Headers are "Name: value".
func send(ctx context.Context, method, url string, headers []string, body string) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()

	// net/http quietly retries a GET whose connection was dropped, which would hide a failure.
	var tries atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { tries.Add(1) }})

	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("User-Agent", "demo")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	if tries.Load() > 1 {
		return reply{}, errors.New("the connection was dropped")
	}
	r := reply{status: resp.StatusCode, server: resp.Header.Get("Server")}
	r.body, err = io.ReadAll(resp.Body)
	return r, err
}

// spread calls do(0), do(1) and so on from all the clients at once, until do
// returns false or ctx ends.
func spread(ctx context.Context, do func(n int) bool) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			for more := true; more && ctx.Err() == nil; {
				more = do(int(next.Add(1) - 1))
			}
		})
	}
	wg.Wait()
}
