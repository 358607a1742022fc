// Package usage reads the CPU time and memory of a process and all its descendants, from Linux's /proc.
package usage

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// tick is the unit of the times in /proc/PID/stat, on every architecture that Go runs Linux on.
const tick = 10 * time.Millisecond

// Tree follows some processes and their descendants as they come and go. It is for one goroutine at a time.
type Tree struct {
	fs      procfs.FS
	members map[int]member
	// others are processes known not to belong, so that a sample reads only the members and what is new.
	others map[int]bool
	total  time.Duration
	// owed is the time, already counted, of members that were gone at the last sample and not yet in their parents' accounts.
	owed time.Duration
}

type member struct {
	proc        procfs.Proc
	born        uint64
	own, reaped time.Duration // its own CPU time, and that of the children that it has waited for
}

// Watch starts to follow some processes. One that descends from another counts once.
func Watch(pids ...int) (*Tree, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("processes can be watched only on Linux")
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	t := &Tree{fs: fs, members: map[int]member{}}
	for _, pid := range pids {
		proc, err := fs.Proc(pid)
		root, _, ok := read(proc)
		if err != nil || !ok {
			return nil, fmt.Errorf("there is no process %d", pid)
		}
		t.members[pid] = root
	}
	t.CPU()
	t.total = 0
	return t, nil
}

func read(proc procfs.Proc) (m member, parent int, ok bool) {
	if proc.PID == 0 {
		return m, 0, false
	}
	stat, err := proc.Stat()
	if err != nil {
		return m, 0, false
	}
	m = member{proc: proc, born: stat.Starttime, reaped: time.Duration(stat.CUTime+stat.CSTime) * tick}
	if m.own, ok = cpuClock(proc.PID); !ok {
		m.own = time.Duration(stat.UTime+stat.STime) * tick
	}
	return m, stat.PPID, true
}

// CPU returns the time used since Watch, in user and kernel mode, by members that have ended too.
func (t *Tree) CPU() time.Duration {
	now := t.scan()
	var reaped, gone time.Duration
	for pid, before := range t.members {
		if m, ok := now[pid]; !ok || m.born != before.born {
			gone += before.own + before.reaped
			delete(t.members, pid)
		}
	}
	for pid, m := range now {
		t.total += max(m.own-t.members[pid].own, 0)
		reaped += m.reaped - t.members[pid].reaped
	}
	// A child's whole time passes to the parent that waits for it, and only the part that no sample saw is news.
	reaped = max(reaped-t.owed, 0)
	t.total += max(reaped-gone, 0)
	t.members, t.owed = now, max(gone-reaped, 0)
	return t.total
}

// scan reads the members as they are now. One whose parent has ended stays a member.
func (t *Tree) scan() map[int]member {
	procs, err := t.fs.AllProcs()
	if err != nil {
		return t.members // out of files, perhaps; the next sample makes up for it
	}
	members, others, children := map[int]member{}, map[int]bool{}, map[int][]member{}
	var queue []member
	for _, proc := range procs {
		others[proc.PID] = true
		if t.others[proc.PID] {
			continue
		}
		m, parent, ok := read(proc)
		switch before, known := t.members[proc.PID]; {
		case !ok && known:
			queue = append(queue, before)
		case !ok:
			delete(others, proc.PID)
		case known && before.born == m.born:
			queue = append(queue, m)
		case proc.PID != syscall.Getpid(): // the generator is no part of its target, even under the same shell
			children[parent] = append(children[parent], m)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		pid := queue[0].proc.PID
		members[pid], queue = queue[0], append(queue, children[pid]...)
		delete(others, pid)
	}
	t.others = others
	return members
}

// Memory returns the bytes in use by the members at the last sample of CPU, and how many they are. Pages that they share
// count once (PSS), unless the processes are another user's, when only their resident size can be read. Reading it walks
// their page tables, so it is not for while they are being timed.
func (t *Tree) Memory() (bytes int64, processes int) {
	for _, m := range t.members {
		if rollup, err := m.proc.ProcSMapsRollup(); err == nil {
			bytes += int64(rollup.Pss)
		} else if stat, err := m.proc.Stat(); err == nil {
			bytes += int64(stat.ResidentMemory())
		}
	}
	return bytes, len(t.members)
}

// Own returns the CPU time of this process.
func Own() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only on a bad argument
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// Cores returns the time that the cores which this process may use have been busy and idle, or zeros if that cannot be read.
func Cores() (busy, idle time.Duration) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0
	}
	stat, _ := fs.Stat()
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	for core, c := range stat.CPU {
		if mayUse(int(core)) {
			busy += seconds(c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal)
			idle += seconds(c.Idle + c.Iowait)
		}
	}
	return busy, idle
}
