// Package memorytest runs programs under a real cap on their memory. Only tests import it.
package memorytest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"graft/internal/memory"
	"graft/internal/testrig"
)

// A Cgroup caps the memory of its processes together, and gives them no swap.
type Cgroup struct {
	dir   string
	files files
}

// files are the names of a cgroup's, in one version.
type files struct{ limit, swap, peak, events string }

var (
	version1 = files{"memory.limit_in_bytes", "memory.swappiness", "memory.max_usage_in_bytes", "memory.oom_control"}
	version2 = files{"memory.max", "memory.swap.max", "memory.peak", "memory.events"}
)

// New makes a cgroup below the test's own, and changes no other. At its end the test waits for the cgroup's processes, and
// fails if the kernel has killed one.
func New(t testing.TB, bytes int64) (*Cgroup, error) {
	causes := []error{errors.New("memory cannot be capped: that takes the right to make a cgroup below this process's own, " +
		"in version 1, or in version 2 with memory in its cgroup.subtree_control")}
	for _, own := range memory.OwnGroups() {
		c, err := newBelow(own, bytes)
		if err == nil {
			t.Cleanup(func() { c.remove(t) })
			return c, nil
		}
		causes = append(causes, err)
	}
	return nil, errors.Join(causes...)
}

func newBelow(own memory.Group, bytes int64) (*Cgroup, error) {
	dir, err := os.MkdirTemp(own.Dir, "graft-test-")
	if err != nil {
		return nil, err
	}
	c := &Cgroup{dir, version2}
	if own.V1 {
		c.files = version1
	}
	// A program that runs as another user reads its cap too.
	if err := errors.Join(os.Chmod(dir, 0o755), c.write(c.files.limit, bytes)); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	_ = c.write(c.files.swap, 0) // a kernel may have no swap
	return c, nil
}

func (c *Cgroup) write(name string, n int64) error {
	return os.WriteFile(filepath.Join(c.dir, name), strconv.AppendInt(nil, n, 10), 0)
}

// read returns the number after a label in a file, or 0 on a kernel that has no such file.
func (c *Cgroup) read(name, label string) (n int64) {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	_, rest, _ := strings.Cut(string(text), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func (c *Cgroup) remove(t testing.TB) {
	if killed := c.read(c.files.events, "oom_kill "); killed > 0 {
		t.Errorf("the kernel has killed %d at the cap of %d MB", killed, c.read(c.files.limit, "")>>20)
	}
	testrig.Await(t, "the processes of "+c.dir+" to end", func() bool { return os.Remove(c.dir) == nil })
}

// Add moves a process into the cgroup. What it has allocated so far is not counted.
func (c *Cgroup) Add(pid int) error { return c.write("cgroup.procs", int64(pid)) }

// Command is exec.Command for a program that is in the cgroup from its start.
func (c *Cgroup) Command(name string, args ...string) *exec.Cmd {
	return exec.Command("sh", append([]string{"-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, c.dir, name}, args...)...)
}

// Peak returns the most bytes that the cgroup has been charged. That includes the cache of files that it was first to use.
func (c *Cgroup) Peak() int64 { return c.read(c.files.peak, "") }
