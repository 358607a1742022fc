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
	busy        int    // connections with a request in flight
	idle        int    // further connections, held open
	measure     func(context.Context, *turn) (sample, error)
	contenders  []contender
	columns     []column
	targets     []target
}

var (
	proxies     = []contender{graft, nginx, haproxy, reverseProxy}
	loadColumns = []column{cpuColumn, rateColumn, p99Column, coreColumn, peakColumn, failedColumn}
)

var works = []work{
	{
		name: "small", title: "Small replies, 64 connections",
		path: "/small", busy: 64, measure: measureLoad,
		contenders: proxies, columns: loadColumns,
		targets: []target{cpuAtMost(1.0, graft, nginx, haproxy), noFailures(graft)},
	},
	{
		name: "large", title: "500 KB replies, 1,000 connections",
		path: "/large", busy: 1000, measure: measureLoad,
		contenders: append(slices.Clone(proxies), haproxyLargePipes), columns: loadColumns,
		targets: []target{
			cpuAtMost(0.75, graft, nginx, haproxy), cpuBeside(graft, haproxyLargePipes), memoryAtMost(80, graft), noFailures(graft),
		},
	},
	{
		name: "idle", title: "10,000 idle client connections",
		path: "/small", busy: 64, idle: 10_000, measure: measureIdle,
		contenders: proxies, columns: []column{rssColumn, peakColumn, failedColumn},
		targets: []target{memoryAtMost(100, graft), noFailures(graft)},
	},
	{
		name: "shadow", title: "Shadowing and comparing every 1 KB JSON reply, 64 connections",
		path: "/json", busy: 64, measure: measureLoad,
		contenders: []contender{graftShadow, graft}, columns: append(slices.Clone(loadColumns), comparedColumn),
		targets: []target{shadowCPUAtMost(2.5, graftShadow, graft), noFailures(graftShadow)},
	},
}

func allWorkNames() (names []string) {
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
