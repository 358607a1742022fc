package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"text/template"
	"time"
)

//go:embed graft.yaml.tmpl
var configSource string

var configTemplate = template.Must(template.New("graft.yaml").Parse(configSource))

// settings fill in graft.yaml.tmpl.
type settings struct {
	Listen, Admin, Python, Go string
	Workers                   int
	MoveUUID, Auto            bool
	Dwell                     time.Duration
}

// graft is a running gateway, driven as a user would: by its file and its commands.
type graft struct {
	binary, dir string
	settings    settings
	config      []string // the lines of graft.yaml
	server      *child
}

func startGraft(ctx context.Context, binary, dir, pythonAddr, goAddr string) (*graft, error) {
	binary, err := exec.LookPath(binary)
	if err != nil {
		return nil, err
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	addrs, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	g := &graft{binary: binary, dir: dir, settings: settings{
		Listen: addrs[0], Admin: addrs[1], Python: pythonAddr, Go: goAddr, Workers: gunicornWorkers,
	}}
	if err := g.writeConfig(); err != nil {
		return nil, err
	}
	g.server, err = startChild(ctx, exec.Command(binary, "serve"), dir, "http://"+g.settings.Admin+"/health")
	return g, err
}

func (g *graft) url(path string) string { return "http://" + g.settings.Listen + path }

func (g *graft) writeConfig() error {
	var text strings.Builder
	if err := configTemplate.Execute(&text, g.settings); err != nil {
		return err
	}
	g.config = strings.Split(text.String(), "\n")
	return os.WriteFile(filepath.Join(g.dir, "graft.yaml"), []byte(text.String()), 0o644)
}

// reload applies changed settings, and prints the lines that graft.yaml gained.
func (g *graft) reload() error {
	old := g.config
	if err := g.writeConfig(); err != nil {
		return err
	}
	// A new line is shown beneath the keys that hold it.
	var section, key string
	for _, line := range g.config {
		if !strings.HasPrefix(line, "    ") {
			key = ""
		}
		switch {
		case len(old) == 0 || line != old[0]:
			fmt.Printf("%s%s  + %s\n", section, key, line)
			section, key = "", ""
			continue
		case !strings.HasPrefix(line, " "):
			section = "    " + line + "\n"
		case strings.HasSuffix(line, ":"):
			key = "    " + line + "\n"
		}
		old = old[1:]
	}
	return g.server.cmd.Process.Signal(syscall.SIGHUP)
}

func (g *graft) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, g.binary, args...)
	cmd.Dir, cmd.Stderr = g.dir, os.Stderr
	return cmd
}

// show runs a command in view of the user.
func (g *graft) show(ctx context.Context, args ...string) error {
	line := "graft " + strings.Join(args, " ")
	fmt.Printf("\n$ %s\n", line)
	cmd := g.command(ctx, args...)
	cmd.Stdout = os.Stdout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", line, err)
	}
	return nil
}

// read decodes what a command prints with --json.
func (g *graft) read(ctx context.Context, result any, args ...string) error {
	out, err := g.command(ctx, append(args, "--json")...).Output()
	if err == nil {
		err = json.Unmarshal(out, result)
	}
	if err != nil {
		return fmt.Errorf("graft %s --json: %w", strings.Join(args, " "), err)
	}
	return nil
}

// change is one entry of `graft history --json`.
type change struct{ Stage, By string }

func (g *graft) history(ctx context.Context, name string) ([]change, error) {
	var history struct{ Changes []change }
	err := g.read(ctx, &history, "history", name)
	return history.Changes, err
}

// link returns the dashboard's link, which graft logs once it is serving.
func (g *graft) link(ctx context.Context) (link string, err error) {
	pattern := regexp.MustCompile(`dashboard link=(\S+)\n`)
	err = waitFor(ctx, "the dashboard's link", func() (bool, error) {
		log, err := os.ReadFile(g.server.log)
		if found := pattern.FindSubmatch(log); found != nil {
			link = string(found[1])
		}
		return link != "", err
	})
	return link, err
}

// migration is one entry of `graft status --json`.
type migration struct {
	Name, Stage, Reason            string
	Held                           bool
	Eligible, Compared, Mismatched int
	Skipped                        map[string]int
	Endpoints                      []endpoint
}

type endpoint struct {
	Method, Path                string
	Compared, Mismatched, Noise int
}

// settled reports whether no comparison is in flight.
func (m migration) settled() bool {
	ended := m.Compared
	for _, n := range m.Skipped {
		ended += n
	}
	return ended == m.Eligible
}

// await returns the status of the named migration, once it has one that is ok.
func (g *graft) await(ctx context.Context, name string, ok func(migration) bool) (found migration, err error) {
	err = waitFor(ctx, "the comparisons of "+name, func() (bool, error) {
		var status struct{ Migrations []migration }
		if err := g.read(ctx, &status, "status"); err != nil {
			return false, err
		}
		i := slices.IndexFunc(status.Migrations, func(m migration) bool { return m.Name == name })
		if i < 0 {
			return false, nil
		}
		found = status.Migrations[i]
		return ok(found), nil
	})
	return found, err
}
