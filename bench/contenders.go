//go:build linux

package main

import (
	"embed"
	"os"
	"path/filepath"
	"text/template"
)

// A contender is a proxy in one configuration.
type contender struct {
	name     string
	conf     string // its template in conf/, if it has one
	variant  string // tells apart contenders that share a template
	command  func(*setup) []string
	isGraft  bool // it has an admin port, and -perf applies to it
	shadows  bool // its one migration compares replies
	logs     bool // it writes an access log
	carries  bool // it is sent the work's tokens
	verifies bool // and checks them
	migrates bool // its route is at 25%, with a 10% sample
	spreads  bool // it has the load's core too
	routes   int  // how many it is sent over NATS, in place of configured ones
}

var (
	graft        = contender{name: "graft", conf: "graft.yaml", command: graftCommand, isGraft: true}
	graftShadow  = contender{name: "graft-shadow", conf: "graft-shadow.yaml", command: graftCommand, isGraft: true, shadows: true}
	nginx        = contender{name: "nginx", conf: "nginx.conf", command: func(s *setup) []string { return nginxCommand(s.Conf) }}
	haproxy      = contender{name: "haproxy", conf: "haproxy.cfg", command: haproxyCommand}
	reverseProxy = contender{name: "httputil", command: reverseProxyCommand}

	graftLog      = contender{name: "graft-log", conf: "graft.yaml", command: graftCommand, isGraft: true, logs: true}
	graftRoutes   = contender{name: "graft-routes", conf: "graft-nats.yaml", command: graftCommand, isGraft: true, routes: manyRoutes}
	graftOneRoute = contender{name: "graft-1-route", conf: "graft-nats.yaml", command: graftCommand, isGraft: true, routes: 1}

	// graft as it would really run.
	graftAll = contender{
		name: "graft-all", conf: "graft.yaml", command: graftCommand, isGraft: true, logs: true, carries: true, verifies: true, migrates: true,
	}

	// graft as in a container that forbids io_uring.
	graftNoUring = contender{name: "graft-no-uring", conf: "graft.yaml", isGraft: true, command: func(s *setup) []string {
		return append([]string{"env", "GRAFT_IO_URING=off"}, graftCommand(s)...)
	}}

	// HAProxy with its pipes enlarged, as graft enlarges its own. Few run it so, and it more than halves the cost.
	haproxyLargePipes = contender{name: "haproxy-pipes", conf: "haproxy.cfg", variant: "large-pipes", command: haproxyCommand}
)

func onTwoCores(c contender) contender {
	c.name, c.spreads = c.name+"-2", true
	return c
}

func graftCommand(s *setup) []string {
	return []string{filepath.Join(s.Bin, "graft"), "serve", "-c", s.Conf}
}

func nginxCommand(conf string) []string {
	return []string{"nginx", "-e", "stderr", "-p", filepath.Dir(conf), "-c", conf}
}

func haproxyCommand(s *setup) []string {
	return []string{"haproxy", "-db", "-f", s.Conf}
}

func reverseProxyCommand(s *setup) []string {
	return []string{filepath.Join(s.Bin, "reverseproxy"), "-listen", s.Listen, "-origin", s.Origin.Legacy}
}

// setup is what a contender's template and command line may refer to.
type setup struct {
	Bin           string // the folder of built programs
	Dir, Conf     string // a folder of its own, and its configuration there
	Variant       string
	Listen, Admin string
	Origin        *origin
	Cores         int
	Migrates      bool
	Busy          int          // requests in flight
	Clients       int          // busy and idle connections together
	TLS           *certificate // nil for plain HTTP
	HTTP2         bool
	Reconnects    bool    // each connection brings one request
	Tokens        *tokens // nil unless it verifies them
	AccessLog     string  // a file, or "" for none
	NATS          string  // the address of its nats-server, if it has one
}

// Scheme is that of the URLs which the contender serves.
func (s *setup) Scheme() string {
	if s.TLS != nil {
		return "https"
	}
	return "http"
}

// Slots is how many connections nginx makes room for, clients and upstreams together.
func (s *setup) Slots() int { return (s.Clients+s.Busy)*5/4 + 1024 }

//go:embed conf
var confFiles embed.FS

var confTemplates = template.Must(template.New("").
	Funcs(template.FuncMap{"add": func(a, b int) int { return a + b }}).
	ParseFS(confFiles, "conf/*"))

// writeConf fills in the named template, and returns where in dir it was written.
func writeConf(dir, name string, data any) (string, error) {
	f, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	return f.Name(), confTemplates.ExecuteTemplate(f, name, data)
}
