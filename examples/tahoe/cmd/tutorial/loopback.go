package main

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A stock Tahoe node opens its log port on every interface. launch.py confines it, and this file asks the kernel whether
// that held: for each server once it listens and before it stops, and every second for all that the run has started.

// listener is a socket that others can reach: TCP that listens, or UDP that has no peer.
type listener struct {
	pid     int
	table   string
	address netip.AddrPort
}

// onLoopback returns the listeners of all this process's descendants, or an error if any is not on loopback.
func onLoopback(proc string) ([]listener, error) {
	all, err := listeners(proc, os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("cannot tell where the servers listen, which needs Linux's /proc: %w", err)
	}
	for _, l := range all {
		if !l.address.Addr().Unmap().IsLoopback() {
			command, _ := os.ReadFile(filepath.Join(proc, strconv.Itoa(l.pid), "cmdline")) // it may be gone
			return nil, fmt.Errorf("process %d (%s) listens on %s %s, which is not loopback",
				l.pid, strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " ")), l.table, l.address)
		}
	}
	return all, nil
}

// watchListeners calls fail as soon as a check fails, and returns then or when the run ends.
func (t *tutorial) watchListeners(fail func(error)) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-t.ctx.Done():
			return
		case <-tick:
		}
		if _, err := onLoopback(t.proc); err != nil {
			fail(err)
			return
		}
	}
}

// checkListeners checks now. It must find the port of each given process, so that it cannot pass by seeing nothing.
func (t *tutorial) checkListeners(known ...*process) {
	all := get(onLoopback(t.proc))
	for _, p := range known {
		seen := slices.ContainsFunc(all, func(l listener) bool { return l.pid == p.Process.Pid && l.address.String() == p.address })
		claim(seen, "%s does not show that the writer of %s listens on %s", t.proc, p.log, p.address)
	}
}

func listeners(proc string, root int) (found []listener, err error) {
	pids, err := descendants(proc, root)
	if err != nil {
		return nil, err
	}
	owners := map[string]int{} // by what a descriptor links to
	for _, pid := range pids {
		folder := filepath.Join(proc, strconv.Itoa(pid), "fd")
		descriptors, _ := os.ReadDir(folder) // a process may end, and a file be closed, at any time
		for _, d := range descriptors {
			if target, err := os.Readlink(filepath.Join(folder, d.Name())); err == nil {
				owners[target] = pid
			}
		}
	}
	for table, waiting := range map[string]string{"tcp": "0A", "tcp6": "0A", "udp": "07", "udp6": "07"} {
		text, err := os.ReadFile(filepath.Join(proc, "net", table))
		if err != nil && (!strings.HasSuffix(table, "6") || !errors.Is(err, fs.ErrNotExist)) { // a kernel may lack IPv6
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			const local, state, inode = 1, 3, 9 // columns, in proc_net(5)
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != waiting {
				continue
			}
			if pid, ours := owners["socket:["+fields[inode]+"]"]; ours {
				address, err := parseAddress(fields[local])
				if err != nil {
					return nil, err
				}
				found = append(found, listener{pid, table, address})
			}
		}
	}
	return found, nil
}

func descendants(proc string, root int) ([]int, error) {
	entries, err := os.ReadDir(proc)
	if err != nil {
		return nil, err
	}
	children := map[string][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			stat, _ := os.ReadFile(filepath.Join(proc, entry.Name(), "stat")) // PID (NAME) STATE PARENT ...
			if fields := strings.Fields(string(stat)[strings.LastIndex(string(stat), ")")+1:]); len(fields) > 1 {
				children[fields[1]] = append(children[fields[1]], pid)
			}
		}
	}
	family := []int{root}
	for i := 0; i < len(family); i++ {
		parent := strconv.Itoa(family[i])
		family = append(family, children[parent]...)
		delete(children, parent) // an id that was reused during the scan could make a cycle
	}
	return family[1:], nil
}

// parseAddress reads HOST:PORT in hexadecimal, where the host is words of 32 bits in the machine's order.
func parseAddress(text string) (netip.AddrPort, error) {
	host, port, _ := strings.Cut(text, ":")
	raw, errHost := hex.DecodeString(host)
	number, errPort := strconv.ParseUint(port, 16, 16)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, ok := netip.AddrFromSlice(raw)
	if !ok || errHost != nil || errPort != nil {
		return netip.AddrPort{}, fmt.Errorf("%q is not an address", text)
	}
	return netip.AddrPortFrom(address, uint16(number)), nil
}
