package memory

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// A Group is a cgroup of the process, in a hierarchy that can cap memory.
type Group struct {
	// Dir is its folder, and Mount that of its highest ancestor in sight.
	Dir, Mount string
	V1         bool
}

// OwnGroups returns none on a system without cgroups, and both kinds on one that mounts both.
func OwnGroups() []Group { return groupsIn(procfs.DefaultMountPoint) }

func groupsIn(proc string) (groups []Group) {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return nil
	}
	self, err := fs.Self()
	if err != nil {
		return nil
	}
	memberships, _ := self.Cgroups()
	mounts, _ := self.MountInfo()
	for _, m := range mounts {
		_, hasMemory := m.SuperOptions["memory"]
		v1 := m.FSType == "cgroup" && hasMemory
		for _, c := range memberships {
			if v1 && slices.Contains(c.Controllers, "memory") || m.FSType == "cgroup2" && c.HierarchyID == 0 {
				// A container may have only its own part of the hierarchy mounted.
				if below, err := filepath.Rel(unescape(m.Root), c.Path); err == nil && filepath.IsLocal(below) {
					mount := unescape(m.MountPoint)
					groups = append(groups, Group{filepath.Join(mount, below), mount, v1})
				}
			}
		}
	}
	return groups
}

// unescape undoes the kernel's escapes in mountinfo. The names of systemd's units have backslashes.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// uncapped is below the number by which version 1 says "no cap", which depends on the size of a page.
const uncapped = 1 << 62

// tightestCap returns the lowest cap on some groups and their ancestors, or math.MaxInt64.
func tightestCap(groups []Group) int64 {
	tightest := int64(math.MaxInt64)
	note := func(text string) {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 && n < uncapped {
			tightest = min(tightest, n)
		}
	}
	read := func(dir, name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
	for _, g := range groups {
		if g.V1 { // the kernel has looked at the ancestors, those out of sight too
			_, rest, _ := strings.Cut(read(g.Dir, "memory.stat"), "hierarchical_memory_limit ")
			line, _, _ := strings.Cut(rest, "\n")
			note(line)
			note(read(g.Dir, "memory.limit_in_bytes"))
			continue
		}
		for dir := g.Dir; ; dir = filepath.Dir(dir) {
			note(read(dir, "memory.max"))
			note(read(dir, "memory.high")) // past it the process is throttled
			if len(dir) <= len(g.Mount) {
				break
			}
		}
	}
	return tightest
}
