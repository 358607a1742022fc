//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const idleTime = time.Second

// measureIdle opens the work's idle connections and makes a request on each.
// After they have rested it makes another on each, so that a proxy cannot save
// memory by closing them.
func measureIdle(ctx context.Context, t *turn) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	conns := make([]*net.TCPConn, t.work.idle)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				// A reset leaves no port in TIME_WAIT for the next turn to run short of.
				_ = conn.SetLinger(0)
				conn.Close()
			}
		}
	}()

	failed := t.eachIdle(ctx, func(i int) bool {
		conn, err := net.DialTimeout("tcp", t.setup.Listen, 5*time.Second)
		if err != nil {
			return false
		}
		conns[i] = conn.(*net.TCPConn)
		return t.answers(conn)
	})
	time.Sleep(idleTime)
	rested, err := t.proxy.usage()
	if err != nil {
		return sample{}, err
	}
	failed += t.eachIdle(ctx, func(i int) bool { return conns[i] != nil && t.answers(conns[i]) })
	if err := ctx.Err(); err != nil {
		return sample{}, err
	}
	after, err := t.proxy.usage()
	return sample{Requests: 2 * int64(len(conns)), Failed: failed, IdleRSS: rested.rss, PeakRSS: after.peak}, err
}

// eachIdle calls ok with the index of each idle connection, as many at once as
// the work has busy ones, and counts the calls that return false.
func (t *turn) eachIdle(ctx context.Context, ok func(i int) bool) int64 {
	var failed atomic.Int64
	var wg sync.WaitGroup
	for first := range t.work.busy {
		wg.Go(func() {
			for i := first; i < t.work.idle && ctx.Err() == nil; i += t.work.busy {
				if !ok(i) {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return failed.Load()
}

// answers reports whether a request on conn gets the work's reply.
func (t *turn) answers(conn net.Conn) bool {
	if err := conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return false
	}
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", t.work.path, t.setup.Listen); err != nil {
		return false
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return false
	}
	body, err := readOK(resp)
	return err == nil && body == t.origin.replies[t.work.path]
}
