package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeProc makes a /proc in which a grandchild of this process, or else a stranger, has one socket. So no test has to open
// a port beyond loopback.
func fakeProc(t *testing.T, ours bool, table, address, state string) string {
	proc, parent := t.TempDir(), 1
	if ours {
		parent = os.Getpid()
	}
	write(filepath.Join(proc, "9000001", "stat"), fmt.Sprint("9000001 (a) S 1 (b) S ", parent, " 0"))
	write(filepath.Join(proc, "9000002", "stat"), "9000002 (python) S 9000001 0")
	write(filepath.Join(proc, "9000002", "cmdline"), "tahoe\x00run\x00")
	must(os.Mkdir(filepath.Join(proc, "9000002", "fd"), 0o700))
	must(os.Symlink("socket:[77]", filepath.Join(proc, "9000002", "fd", "3")))
	host := ""
	for word := netip.MustParseAddr(address).AsSlice(); len(word) > 0; word = word[4:] {
		host += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	write(filepath.Join(proc, "net", "tcp"), "")
	write(filepath.Join(proc, "net", "udp"), "")
	write(filepath.Join(proc, "net", table), "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"+
		"   0: "+host+":1F90 00000000:0000 "+state+" 00000000:00000000 00:00000000 00000000     0        0 77 1 0 100 0\n")
	return proc
}

func TestOnlyLoopbackListenersPass(t *testing.T) {
	for _, c := range []struct {
		ours                  bool
		table, address, state string
		passes                bool
	}{
		{true, "tcp", "127.0.0.1", "0A", true}, {true, "tcp6", "::1", "0A", true}, {true, "tcp6", "::ffff:127.0.0.1", "0A", true},
		{true, "tcp", "0.0.0.0", "0A", false}, {true, "tcp", "1.0.0.127", "0A", false}, {true, "udp", "0.0.0.0", "07", false},
		{true, "tcp6", "::", "0A", false}, {true, "tcp6", "::ffff:0.0.0.0", "0A", false}, {true, "udp6", "2001:db8::1", "07", false},
		{false, "tcp", "0.0.0.0", "0A", true}, {true, "tcp", "192.0.2.1", "01", true},
	} {
		_, err := onLoopback(fakeProc(t, c.ours, c.table, c.address, c.state))
		want := fmt.Sprintf("(tahoe run) listens on %s %s,", c.table, netip.AddrPortFrom(netip.MustParseAddr(c.address), 8080))
		if c.passes != (err == nil) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if _, err := onLoopback(t.TempDir()); err == nil {
		t.Error("a machine without the tables passed")
	}
}

func TestAnOpenPortEndsTheRunAndItsProcesses(t *testing.T) {
	var p *process
	o := options{proc: fakeProc(t, true, "tcp6", "::", "0A")}
	err := supervise(t.Context(), o, io.Discard, func(run *tutorial) {
		p = run.start(run.command(t.TempDir(), "sleep", "60"), "", "log")
		run.await("nothing", func() bool { return false })
	})
	if err == nil || !strings.Contains(err.Error(), "listens on tcp6 [::]:8080") || p.ProcessState == nil {
		t.Errorf("got %v, and the process is %v", err, p.ProcessState)
	}
}

// The socket's own bind is replaced by print, so nothing is bound.
func TestTheLauncherKeepsToLoopback(t *testing.T) {
	cmd := exec.Command("python3", "-B", "-c", `
import socket, types, launch
socket.socket.bind = lambda _, address: print(address[0])
launch.keep_to_loopback()
for family, hosts in (socket.AF_INET, ["", "0.0.0.0", "127.0.0.2", "192.0.2.1", "a.test"]), (socket.AF_INET6, ["", "::", "::1", "2001:db8::1"]):
    for host in hosts:
        try:
            socket.socket.bind(types.SimpleNamespace(family=family), (host, 0))
        except PermissionError:
            print("refused")
`)
	cmd.Dir = "../.."
	out, err := cmd.CombinedOutput()
	if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != "127.0.0.1 127.0.0.1 127.0.0.2 refused refused ::1 ::1 ::1 refused" {
		t.Errorf("got %v: %s", err, out)
	}
}
