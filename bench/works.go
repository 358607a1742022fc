//go:build linux

package main

import (
	"context"
	"slices"
)

// A work is one kind of traffic.
type work struct {
	name, title string
	path        string // the reply, by its path on the origin
	busy        int    // requests in flight, each on a connection of its own unless there are streams
	idle        int    // further connections, held open
	streams     int    // requests in flight on each connection, which makes it HTTP/2
	tls         bool   // between the client and the proxy
	reconnects  bool   // the client asks for each connection to be closed after one reply
	tokens      int    // how many different ones the requests carry
	manyHosts   bool   // requests are spread over the hosts that the contender has registered

	rounds, seconds int // chosen so that all the works together take about 10 minutes

	// alone measures a contender while no other runs. Without it, turns are interleaved.
	alone   func(context.Context, *turn) (sample, error)
	lasting bool // interleaved contenders run on from round to round instead of starting afresh
	latency bool // interleaved contenders each get a further, unbroken second, for their p99

	contenders []contender
	columns    []column
	targets    []target
}

var (
	proxies     = []contender{graft, nginx, haproxy, reverseProxy}
	rivals      = []contender{graft, nginx, haproxy}
	loadColumns = []column{cpuColumn, rateColumn, p99Column, coreColumn, peakColumn, failedColumn}
	costColumns = []column{cpuColumn, rateColumn, coreColumn, peakColumn, failedColumn}

	allContenders = []contender{graftAll, graftCarrying, nginxCarrying}
	allColumns    = append(slices.Clone(costColumns), loggedColumn, comparedColumn)
	allTargets    = []target{cpuBeside(graftAll, graftCarrying), cpuBeside(graftAll, nginxCarrying), noFailures(graftAll)}
)

var works = []work{
	{
		name: "small", title: "Small replies, 64 connections",
		path: "/small", busy: 64, rounds: 7, seconds: 2, latency: true,
		contenders: append(slices.Clone(proxies), graftNoUring), columns: loadColumns,
		targets: []target{cpuAtMost(0.85, graft, nginx, haproxy), cpuAtMost(1.0, graftNoUring, nginx, haproxy), noFailures(graft)},
	},
	{
		// Alone, because replies would pile up in a proxy whose clients were paused.
		name: "large", title: "500 KB replies, 1,000 connections",
		path: "/large", busy: 1000, rounds: 4, seconds: 3, alone: measureLoad,
		contenders: append(slices.Clone(proxies), haproxyLargePipes), columns: loadColumns,
		targets: []target{
			cpuAtMost(0.75, graft, nginx, haproxy), cpuBeside(graft, haproxyLargePipes), memoryAtMost(80, graft), noFailures(graft),
		},
	},
	{
		name: "idle", title: "10,000 idle client connections",
		path: "/small", busy: 64, idle: 10_000, rounds: 3, alone: measureIdle,
		contenders: proxies, columns: []column{rssColumn, peakColumn, failedColumn},
		targets: []target{memoryAtMost(100, graft), noFailures(graft)},
	},
	{
		// Alone, because a pause would let the comparisons catch up.
		name: "shadow", title: "Shadowing and comparing every 1 KB JSON reply, 64 connections",
		path: "/json", busy: 64, rounds: 5, seconds: 2, alone: measureLoad,
		contenders: []contender{graftShadow, graft}, columns: append(slices.Clone(loadColumns), comparedColumn),
		targets: []target{shadowCPUAtMost(2.5, graftShadow, graft), noFailures(graftShadow)},
	},
	{
		name: "log", title: "An access log in a file, small replies, 64 connections",
		path: "/small", busy: 64, rounds: 5, seconds: 2,
		contenders: []contender{graftLog, graft}, columns: append(slices.Clone(costColumns), loggedColumn),
		targets: []target{logCPUAtMost(1.10, graftLog, graft), noFailures(graftLog)},
	},
	{
		// Lasting, and for 20 s in all, so that one table lives through a whole refresh.
		name: "routes", title: "100,000 registered routes, each refreshed every 20 s, 64 connections",
		path: "/small", busy: 64, manyHosts: true, rounds: 5, seconds: 4, lasting: true,
		contenders: []contender{graftRoutes, graftOneRoute, graft}, columns: costColumns,
		targets: []target{
			loadedWithin(10, graftRoutes), memoryAddedAtMost(150, graftRoutes, graft),
			onAverage(cpuAtMost(1.05, graftRoutes, graftOneRoute)), onAverage(cpuBeside(graftRoutes, graft)), noFailures(graftRoutes),
		},
	},
	{
		// The plain routes are sent no token, so its 550 bytes count against the route that checks it.
		name: "token", title: "1,000 RS256 tokens that were seen before, small replies, 64 connections",
		path: "/small", busy: 64, tokens: seenTokens, rounds: 5, seconds: 1,
		contenders: []contender{graftJWT, graft, haproxy, graftCarrying}, columns: costColumns,
		targets: []target{
			cpuAtMost(1.15, graftJWT, graft), cpuAtMost(1.15, graftJWT, haproxy), cpuBeside(graftJWT, graftCarrying), noFailures(graftJWT),
		},
	},
	{
		name: "unseen", title: "A new RS256 token in each request, small replies, 64 connections",
		path: "/small", busy: 64, tokens: unseenTokens, rounds: 5, seconds: 1,
		contenders: []contender{graftJWT, haproxyJWT}, columns: costColumns,
		targets: []target{cpuBeside(graftJWT, haproxyJWT), noFailures(graftJWT), noFailures(haproxyJWT)},
	},
	{
		name: "tls", title: "HTTP/1.1 over TLS 1.3, small replies, 64 connections",
		path: "/small", busy: 64, tls: true, rounds: 5, seconds: 2,
		contenders: rivals, columns: costColumns,
		targets: []target{cpuAtMost(1.1, graft, nginx), cpuBeside(graft, haproxy), noFailures(graft)},
	},
	{
		name: "all", title: "Seen tokens, an access log and a migration at 25% with a 10% sample, 1 KB JSON replies, 64 connections",
		path: "/json", busy: 64, tokens: seenTokens, rounds: 5, seconds: 1,
		contenders: allContenders, columns: allColumns, targets: allTargets,
	},
	{
		name: "all-tls", title: "The same over TLS 1.3",
		path: "/json", busy: 64, tokens: seenTokens, tls: true, rounds: 5, seconds: 1,
		contenders: allContenders, columns: allColumns, targets: allTargets,
	},
	{
		name: "cores", title: "Small replies, 64 connections, on both cores beside the load",
		path: "/small", busy: 64, rounds: 5, seconds: 1,
		contenders: []contender{onTwoCores(graft), onTwoCores(nginx), onTwoCores(haproxy), graft}, columns: costColumns,
		targets: []target{
			cpuBeside(onTwoCores(graft), onTwoCores(nginx)), cpuBeside(onTwoCores(graft), onTwoCores(haproxy)), cpuBeside(onTwoCores(graft), graft),
			rateBeside(onTwoCores(graft), onTwoCores(nginx)), rateBeside(onTwoCores(graft), onTwoCores(haproxy)), noFailures(onTwoCores(graft)),
		},
	},
	{
		// The load takes little of its core here, which leaves the proxy nearly two.
		name: "cores-unseen", title: "A new RS256 token in each request, on both cores and on one",
		path: "/small", busy: 64, tokens: unseenTokens, rounds: 3, seconds: 1,
		contenders: []contender{onTwoCores(graftJWT), graftJWT}, columns: costColumns,
		targets: []target{rateBeside(onTwoCores(graftJWT), graftJWT), cpuBeside(onTwoCores(graftJWT), graftJWT), noFailures(onTwoCores(graftJWT))},
	},
	{
		name: "http2", title: "HTTP/2 over TLS 1.3, small replies, 8 connections of 8 streams",
		path: "/small", busy: 64, streams: 8, tls: true, rounds: 5, seconds: 1,
		contenders: rivals, columns: costColumns,
		targets: []target{cpuBeside(graft, nginx), cpuBeside(graft, haproxy), noFailures(graft)},
	},
	{
		// Last, and lasting, because it leaves the local ports in TIME_WAIT, where a new server cannot bind them.
		name: "connect", title: "A new connection for each small reply, 64 at a time",
		path: "/small", busy: 64, reconnects: true, rounds: 5, seconds: 1, lasting: true,
		contenders: rivals, columns: costColumns,
		targets: []target{cpuBeside(graft, nginx), cpuBeside(graft, haproxy), noFailures(graft)},
	},
}

func allWorkNames() []string {
	names := []string{headroomWork.name}
	for _, w := range works {
		names = append(names, w.name)
	}
	return names
}

func allContenderNames() (names []string) {
	for _, w := range works {
		for _, c := range w.contenders {
			if !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	return names
}
