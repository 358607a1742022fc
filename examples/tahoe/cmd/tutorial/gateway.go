package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// gateway is a running graft, driven as a user would: by its file and its commands.
type gateway struct {
	*process
	t *tutorial
	// name is that of its migration.
	name string
}

// startGateway runs graft in a new folder, with one of the configurations in graft/.
func (t *tutorial) startGateway(folder, config, migration string, values map[string]string) *gateway {
	address, dir := t.freeAddress(), t.path(folder)
	text := string(get(os.ReadFile(filepath.Join(t.source, "graft", config))))
	text = strings.ReplaceAll(text, "${listen}", address)
	for name, value := range values {
		text = strings.ReplaceAll(text, "${"+name+"}", value)
	}
	write(filepath.Join(dir, "graft.yaml"), text)
	g := &gateway{t.start(t.command(dir, t.graft, "serve"), address, "graft.log"), t, migration}
	t.listening(g.process)
	t.await("graft to serve", func() bool {
		_, err := os.Stat(filepath.Join(dir, "graft-data", "gateway.json"))
		return err == nil
	})
	return g
}

// frontStorage puts a gateway in front of each storage node and its Go side.
func (t *tutorial) frontStorage(prefix, stage string, goNodes []*process) (gateways []*gateway, processes []*process) {
	for i, node := range t.storage {
		g := t.startGateway(prefix+filepath.Base(node.Dir), "storage.yaml", "shares",
			map[string]string{"cert": nodeCert(node), "python": node.address, "go": goNodes[i].address, "start": stage})
		gateways, processes = append(gateways, g), append(processes, g.process)
	}
	return gateways, processes
}

func (t *tutorial) frontClient(prefix, stage string, python, port *process) *gateway {
	return t.startGateway(prefix+"client", "client.yaml", "files",
		map[string]string{"cert": t.webCert, "python": python.address, "go": port.address, "start": stage})
}

func (g *gateway) run(args ...string) []byte {
	return g.t.output(g.t.command(g.Dir, g.t.graft, args...))
}

// show runs a command in view of the user.
func (g *gateway) show(args ...string) {
	g.t.say("\n$ graft %s\n%s", strings.Join(args, " "), g.run(args...))
}

// status is a migration's entry in `graft status --json`.
type status struct {
	Name, Stage, Reason                       string
	Held                                      bool
	Eligible, Compared, Mismatched, Fallbacks int
	Skipped, Answered                         map[string]int
	Functions                                 []struct{ Compared, Mismatched int }
}

func (g *gateway) status() status {
	var all struct{ Migrations []status }
	must(json.Unmarshal(g.run("status", "--json"), &all))
	i := slices.IndexFunc(all.Migrations, func(s status) bool { return s.Name == g.name })
	claim(i >= 0, "graft has no migration %s", g.name)
	return all.Migrations[i]
}

// settled returns the status once no comparison is under way, and it is one that is wanted, if any is.
func (g *gateway) settled(wanted ...func(status) bool) (s status) {
	g.t.await("the comparisons of "+g.name, func() bool {
		s = g.status()
		open := s.Eligible - s.Compared
		for _, n := range s.Skipped {
			open -= n
		}
		return open == 0 && (len(wanted) == 0 || wanted[0](s))
	})
	return s
}

// mismatches counts them over all stages, once for each of their causes.
func (g *gateway) mismatches() (n int) {
	var diffs struct{ Groups []struct{ Count, Noise int } }
	must(json.Unmarshal(g.run("diffs", g.name, "--json"), &diffs))
	for _, group := range diffs.Groups {
		n += cmp.Or(group.Count+group.Noise, 1)
	}
	return n
}
