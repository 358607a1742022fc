//go:build linux

package install

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"graft/internal/testrig"
)

func TestPackageServesAndRamps(t *testing.T) {
	t.Parallel()
	newUser(t, packaged).servesAndRamps()
}

func TestPackageContents(t *testing.T) {
	t.Parallel()
	root := filepath.Join(scratch, "root")
	listing := mustShell(t, root, `dpkg-deb --contents "$1"; md5sum --quiet --check DEBIAN/md5sums`, deb)
	matches(t, "the package", listing, `^-rwxr-xr-x .* \./usr/bin/graft$`, `zsh/vendor-completions/_graft$`, `vendor_completions.d/graft.fish$`, `doc/graft/docs/commands.md$`)
	for line := range strings.Lines(listing) {
		matches(t, "an entry", line, `^(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root/root `)
	}
	matches(t, "the licences", readFile(t, root+"/usr/share/doc/graft/copyright"), `^==== Go ====\n\nCopyright`, `^==== modernc.org/sqlite@v\S+ ====\n\nCopyright`)
	matches(t, "the configuration", readFile(t, root+"/etc/graft/graft.yaml"), `^data: /var/lib/graft$`, `schema=/usr/share/graft/graft.schema.json$`)

	u := newUser(t, packaged)
	u.env = append(u.env, "ROOT="+root)
	u.run(`graft check -c $ROOT/etc/graft/graft.yaml; graft init --schema | cmp - $ROOT/usr/share/graft/graft.schema.json`, "is valid")
	u.run(`. $ROOT/usr/share/bash-completion/completions/graft; complete -p graft; graft __complete rol`, `-F __start_graft graft$`, `^rollback\t`)

	// systemd wants the programs of a unit to exist, so it gets one that names them where they were unpacked.
	unit := readFile(t, root+"/lib/systemd/system/graft.service")
	matches(t, "the unit", unit, `^ExecStart=/usr/bin/graft serve -c /etc/graft/graft.yaml$`)
	u.write("graft.service", strings.ReplaceAll(unit, "/usr/bin/graft", packaged))
	if complaints := mustShell(t, u.home, `systemd-analyze verify --man=no ./graft.service`); strings.Contains(complaints, "graft") {
		t.Error(complaints)
	}
}

func TestArchiveHoldsTheSame(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	mustShell(t, dir, `tar -xzf "$1"/graft_*_linux_"$2".tar.gz; cd graft_*
		cmp graft "$3/usr/bin/graft"; cmp graft.schema.json "$3/usr/share/graft/graft.schema.json"
		./graft version; ls completions/graft.bash dist/graft.service docs/commands.md THIRD-PARTY.txt`, release, runtime.GOARCH, scratch+"/root")
}

// The scripts get a PATH that has only stand-ins, which note how they were called.
func TestPackageScripts(t *testing.T) {
	t.Parallel()
	const reload, active = "systemctl daemon-reload\n", "systemctl --quiet is-active graft.service\n"
	for _, c := range []struct{ call, failing, want string }{
		{"postinst configure", "getent*|*is-active*", "adduser --quiet --system --group --home /var/lib/graft --no-create-home graft\n" + reload + active},
		{"postinst configure 1.0", "none", reload + active + "systemctl kill --kill-who=main --signal=USR2 graft.service\n"},
		{"postinst configure 1.0", "systemctl*", reload},
		{"prerm upgrade 2.0", "none", ""},
		{"prerm remove", "systemctl*", "systemctl --quiet disable --now graft.service\n"},
		{"postrm remove", "systemctl*", reload},
		{"postrm purge", "none", ""},
	} {
		u := newUser(t, packaged)
		u.write("calls", "")
		u.write("tool", "#!/bin/sh\ncall=\"${0##*/} $*\"\necho \"$call\" >>calls\ncase $call in "+c.failing+") exit 1 ;; esac\n")
		testrig.Must(t, os.Chmod(u.path("tool"), 0o700))
		u.run("for name in getent adduser systemctl; do ln -s tool $name; done; PATH=$HOME " + scratch + "/root/DEBIAN/" + c.call)
		if got := strings.TrimPrefix(u.read("calls"), "getent passwd graft\n"); got != c.want {
			t.Errorf("%s, with %s failing:\n%swant\n%s", c.call, c.failing, got, c.want)
		}
	}
}
