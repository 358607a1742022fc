//go:build linux

package bind

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withoutGo returns a PATH that has all that the present one has, but for Go.
func withoutGo(t *testing.T) string {
	folder := t.TempDir()
	for _, place := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(place)
		for _, entry := range entries {
			if entry.Name() != "go" {
				_ = os.Symlink(filepath.Join(place, entry.Name()), filepath.Join(folder, entry.Name())) // the first wins
			}
		}
	}
	return "PATH=" + folder
}

// interpreter is Python's own path, which a link to it would lose if it is in a virtual environment.
func interpreter(t *testing.T) string {
	return "python=" + run(t, `python3 -c 'import sys; print(sys.executable)'`)
}

func TestWheelInstallsWithoutGo(t *testing.T) {
	in := built(t)
	got := run(t, `cd "$folder"; if command -v go; then exit 1; fi
		"$python" -m pip -q --disable-pip-version-check install --no-index --no-compile --root-user-action=ignore --target site "$wheels"/fixture-1.2.3-cp310-abi3-linux_*.whl
		for mode in inprocess sidecar; do
			GRAFT_MODE=$mode PYTHONPATH=site "$python" -c 'import fixture, units; print(fixture.warm(units.freezing()), fixture.graft_mode())'
		done
		ls site/fixture`, withoutGo(t), interpreter(t), "folder="+t.TempDir(), "wheels="+in("fixture/python/dist"))
	mustMention(t, got, "Reading(degrees=10.0) inprocess\nReading(degrees=10.0) sidecar", "__init__.pyi", "py.typed")
}

func TestTarballInstallsWithoutGo(t *testing.T) {
	in := built(t)
	variables := []string{withoutGo(t), "folder=" + t.TempDir(), "tarball=" + in("fixture/perl/dist/Fixture-v1.2.3.tar.gz")}
	got := run(t, `cd "$folder"; if command -v go; then exit 1; fi
		tar xzf "$tarball"; cd Fixture-v1.2.3
		perl Makefile.PL INSTALL_BASE="$folder/site" OPTIMIZE=-O0
		make test install
		for mode in inprocess sidecar; do
			GRAFT_MODE=$mode perl -I../site/lib/perl5 -MFixture -E 'say Fixture::sum(1, 2), " ", Fixture::graft_mode()'
		done`, variables...)
	mustMention(t, got, "Result: PASS", "3 inprocess\n3 sidecar")

	got, _ = try(t, `cd "$folder"/Fixture-v1.2.3; rm -f blib/arch/auto/Fixture/Graft/fixture-go.so; perl -Mblib t/load.t`, variables...)
	mustMention(t, got, "not ok 1 - Go answers in mode inprocess", "cannot open")
}

func TestFingerprintsMustMatch(t *testing.T) {
	in := built(t)
	fingerprint := run(t, "perl -I"+in("fixture/perl/lib")+" -MFixture -e 'print Fixture::Graft::fingerprint()'")
	other := strings.Repeat("0", len(fingerprint))
	const perl, python = `perl -Ilib -MFixture -e 'Fixture::nothing()'`, `python3 -c 'import fixture; fixture.nothing()'`
	for _, c := range []struct{ host, stale, mode, command string }{
		{"perl", "lib/Fixture.pm", "inprocess", perl},
		{"perl", "lib/auto/Fixture/Graft/fixture-go.so", "inprocess", perl},
		{"python", "fixture/__init__.py", "inprocess", python},
		{"python", "_fixture_go/fixture-sidecar", "sidecar", python},
	} {
		got, err := try(t, `cp -r "$from"/. "$folder"; cd "$folder"; LC_ALL=C sed -i s/`+fingerprint+"/"+other+"/g "+c.stale+"; "+c.command,
			"from="+in("fixture/"+c.host), "folder="+t.TempDir(), "GRAFT_MODE="+c.mode)
		if err == nil {
			t.Errorf("a stale %s was used", c.stale)
		}
		mustMention(t, got, "has the fingerprint "+other, fingerprint, "install both from one run of graft bind")
	}
}
