package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"graft/internal/admin"
	"graft/internal/bind/rt"
)

// The states in a stage file, without their periods.
const (
	atLegacy = 0
	atShadow = 1
	atDone   = 3
)

func atShare(buckets uint32) uint32 { return 2 | buckets<<16 }

// startFunctions starts a gateway with no upstream.
func startFunctions(t *testing.T, more string) *running {
	return startConfigured(t, "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\n", more)
}

// graft runs a command, and returns all that it printed and whether it succeeded.
func (r *running) graft(args ...string) (string, bool) {
	cmd := exec.Command(r.path("graft"), args...)
	cmd.Dir, cmd.Env = r.dir, []string{"GORACE=atexit_sleep_ms=0"}
	output, err := cmd.CombinedOutput()
	return string(output), err == nil
}

// prints runs a command, which fails if it begins with "!", and must print each of some texts.
func (r *running) prints(command string, texts ...string) string {
	r.t.Helper()
	command, fails := strings.CutPrefix(command, "! ")
	output, ok := r.graft(strings.Fields(command)...)
	r.t.Logf("graft %s\n%s", command, output)
	if ok == fails {
		r.t.Fatalf("graft %s: success is %v", command, ok)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			r.t.Errorf("graft %s does not print %s", command, text)
		}
	}
	return output
}

func (r *running) awaitStatus(what string, is func(*admin.Migration) bool) (m admin.Migration) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		m, _ = r.status()
		return is(&m)
	})
	return m
}

func (r *running) awaitEligible(n int64) admin.Migration {
	r.t.Helper()
	return r.awaitStatus(fmt.Sprint(n, " calls are counted"), func(m *admin.Migration) bool { return m.Eligible == n && m.Pending() == 0 })
}

// stageFile is a worker's view, which is mapped once and never looked for again.
type stageFile []byte

func (r *running) mapStage(name string) stageFile {
	f, err := os.Open(r.path("data/functions/" + name + ".stage"))
	must(r.t, err)
	defer f.Close()
	m, err := syscall.Mmap(int(f.Fd()), 0, 64, syscall.PROT_READ, syscall.MAP_SHARED)
	must(r.t, err)
	r.t.Cleanup(func() { _ = syscall.Munmap(m) })
	return m
}

func (s stageFile) load() (state, period uint32) {
	word := binary.NativeEndian.AppendUint64(nil, (*atomic.Uint64)(unsafe.Pointer(&s[8])).Load())
	return binary.LittleEndian.Uint32(word), binary.LittleEndian.Uint32(word[4:])
}

func (s stageFile) at(want uint32) bool {
	state, _ := s.load()
	return state == want
}

// scripted is a watcher of the migration m. Its functions are numbered from 1, and those whose name ends in Save write.
type scripted struct {
	t     *testing.T
	conn  net.Conn
	stage stageFile
}

func (r *running) watch(build string, functions ...string) *scripted {
	r.t.Helper()
	// The path of a test's folder may be too long for an address.
	dir, err := os.Open(r.path("data/functions"))
	must(r.t, err)
	defer dir.Close()
	conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd()))
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(4*patience)))
	w := &scripted{r.t, conn, r.mapStage("m")}
	w.send(rt.Report{Hello: &rt.Hello{Version: rt.ReportVersion, Build: build}})
	for i, name := range functions {
		w.send(rt.Report{Declared: &rt.Declared{ID: i + 1, Migration: "m", Function: name, Writes: strings.HasSuffix(name, "Save")}})
	}
	return w
}

func (w *scripted) send(r rt.Report) {
	w.t.Helper()
	must(w.t, json.NewEncoder(w.conn).Encode(r))
}

// call reports a call of the first function, unless it names another, in the period that workers see.
func (w *scripted) call(t rt.Trial) {
	w.t.Helper()
	_, t.Period = w.stage.load()
	t.ID = max(t.ID, 1)
	w.send(rt.Report{Call: &t})
}

func (w *scripted) agree(n int) {
	w.t.Helper()
	for i := range n {
		w.call(rt.Trial{Key: fmt.Append(nil, i), Same: true, Legacy: &rt.Answer{Took: 40_000}, Go: &rt.Answer{Took: 2000}})
	}
}

func (w *scripted) differ(arguments string, legacy, port *rt.Answer) {
	w.t.Helper()
	w.call(rt.Trial{Arguments: []byte(arguments), Legacy: legacy, Go: port, Form: rt.Form{View: "first"}})
}

func gives(text string) *rt.Answer { return &rt.Answer{Took: 1000, Result: []byte(text)} }

// answerReruns answers until the connection ends.
func (w *scripted) answerReruns(answer func(rt.Rerun) *rt.Answer) {
	go func() {
		for lines := bufio.NewScanner(w.conn); lines.Scan(); {
			var request rt.Rerun
			if json.Unmarshal(lines.Bytes(), &request) == nil {
				_ = json.NewEncoder(w.conn).Encode(rt.Report{Reran: &rt.Reran{Number: request.Number, Go: *answer(request)}})
			}
		}
	}()
}
