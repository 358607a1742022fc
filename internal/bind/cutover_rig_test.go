//go:build linux

package bind

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"graft/internal/bind/rt"
)

// Stages, as they are published.
const (
	atLegacy = iota
	atShadow
	atShare
	atDone
)

// gateway is the other end of a cut-over, scripted. examples/shop has the real one.
type gateway struct {
	t        *testing.T
	data     string
	reports  chan rt.Report
	watchers chan net.Conn
}

func newGateway(t *testing.T) *gateway {
	data, err := os.MkdirTemp(scratch, "")
	if err == nil {
		err = os.Mkdir(data+"/functions", 0o700)
	}
	l, listening := net.Listen("unix", data+"/functions/socket")
	if err != nil || listening != nil {
		t.Fatal(err, listening)
	}
	t.Cleanup(func() { l.Close() })
	g := &gateway{t, data, make(chan rt.Report, 1<<16), make(chan net.Conn, 16)}
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			g.watchers <- c
			go func() {
				for lines := json.NewDecoder(c); ; {
					var r rt.Report
					if lines.Decode(&r) != nil {
						return
					}
					g.reports <- r
				}
			}()
		}
	}()
	return g
}

// publish has every call that legacy answers compared, and a share of those that Go does.
func (g *gateway) publish(stage, buckets uint64, goSample uint32) {
	le := binary.LittleEndian
	page := le.AppendUint32(le.AppendUint32(le.AppendUint64([]byte("GRFT\x01\x00\x00\x00"), stage|buckets<<16|7<<32), 1e6), goSample)
	f, err := os.OpenFile(g.data+"/functions/sums.stage", os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer f.Close()
		_, err = f.Write(append(page, make([]byte, 64-len(page))...))
	}
	if err != nil {
		g.t.Fatal(err)
	}
}

// next returns the next report that passes a test.
func (g *gateway) next(wanted func(rt.Report) bool) rt.Report {
	g.t.Helper()
	for limit := time.After(time.Minute); ; {
		select {
		case r := <-g.reports:
			if wanted(r) {
				return r
			}
		case <-limit:
			g.t.Fatal("no report came")
		}
	}
}

// trial fails unless the next call's report, without its times, mentions each part.
func (g *gateway) trial(parts ...string) *rt.Trial {
	g.t.Helper()
	trial := g.next(func(r rt.Report) bool { return r.Call != nil }).Call
	for _, answer := range []*rt.Answer{trial.Legacy, trial.Go} {
		if answer != nil {
			answer.Took = 0
		}
	}
	text, _ := json.Marshal(trial)
	mustMention(g.t, strings.NewReplacer(`"took":0,`, "", `"took":0`, "").Replace(string(text)), parts...)
	return trial
}

// hostCommand returns the script that runs a language's cutover host.
func hostCommand(t *testing.T, at func(string) string, language string) string {
	switch language {
	case "perl":
		return "PERL5LIB=" + at("fixture/perl/lib") + " exec perl testdata/hosts/cutover.pl"
	case "python":
		return "PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=" + at("fixture/python") + " exec python3 testdata/hosts/cutover.py"
	}
	compileHost.Do(func() {
		run(t, fmt.Sprintf("gcc %s %s testdata/hosts/cutover.c $(pkg-config --cflags --libs fixture) -o %s", strict, sanitize, at("cutover")),
			"PKG_CONFIG_PATH="+at("sanitized/c/lib/pkgconfig"))
	})
	return "exec " + at("cutover")
}

var compileHost sync.Once

// caller is a running host.
type caller struct {
	t       *testing.T
	lines   io.Writer
	answers *bufio.Reader
}

func startCaller(t *testing.T, script string, variables ...string) *caller {
	command := exec.Command("bash", "-c", script)
	command.Env, command.Stderr = append(os.Environ(), variables...), os.Stderr
	lines, _ := command.StdinPipe()
	answers, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if lines.Close(); command.Wait() != nil {
			t.Errorf("%s: %v", script, command.ProcessState)
		}
	})
	return &caller{t, lines, bufio.NewReader(answers)}
}

// ask returns the answer, and how often legacy ran.
func (c *caller) ask(call string) string {
	c.t.Helper()
	fmt.Fprintln(c.lines, call)
	answer, err := c.answers.ReadString('\n')
	if err != nil {
		c.t.Fatalf("%s: %v", call, err)
	}
	return strings.TrimSpace(answer)
}

func (c *caller) expect(call, wanted string) {
	c.t.Helper()
	if got := c.ask(call); got != wanted {
		c.t.Errorf("%s gave %q, not %q", call, got, wanted)
	}
}
