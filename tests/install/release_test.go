//go:build linux && release

package install

import (
	"debug/buildinfo"
	"debug/elf"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// binds makes bindings with a build cache of the user's own and nothing to download from, and calls them from each language.
func (u *user) binds() {
	goroot := strings.TrimSpace(mustShell(u.T, checkout, "go env GOROOT"))
	u.env = append(u.env, "GOPROXY=off", "GOTOOLCHAIN=local", "CFLAGS=-O0", u.env[1]+":"+goroot+"/bin")
	u.write("shop/go.mod", "module shop\n\ngo 1.24\n")
	u.write("shop/pricing/pricing.go", "package pricing\n\nfunc Total(price, count int) int { return price * count }\n")
	u.write("call.c", `#include <stdio.h>
		#include "pricing.h"
		int main(void) { int64_t total; if (pricing_total(6, 7, &total)) return 1; printf("%d\n", (int)total); }`)
	u.run("cd shop; graft bind ./pricing -o ../out", "pricing: 1 function")
	u.run(`PERL5LIB=out/perl/lib perl -MPricing -E 'say Pricing::total(6, 7)'`, "^42$")
	u.run(`PYTHONPATH=out/python GRAFT_MODE=sidecar python3 -c 'import pricing; print(pricing.total(6, 7))'`, "^42$")
	u.run(`cc call.c -Iout/c/include -Lout/c/lib -lpricing -o call; LD_LIBRARY_PATH=out/c/lib ./call`, "^42$")
}

func TestPackageBinds(t *testing.T) {
	t.Parallel()
	newUser(t, packaged).binds()
}

func TestGoInstallOutlivesItsClone(t *testing.T) {
	t.Parallel()
	commit := mustShell(t, checkout, `git clone --quiet --config advice.detachedHead=false . "$1/clone"
		GOBIN=$1/gobin go install -C "$1/clone" -buildvcs=true ./cmd/graft >"$1/install.log" 2>&1 || { cat "$1/install.log"; exit 1; }
		rm -rf "$1/clone"; git rev-parse HEAD`, scratch)
	u := newUser(t, scratch+"/gobin/graft")
	u.run("graft version --json", `"version": "v\d`, `"commit": "`+strings.TrimSpace(commit)+`"`)
	u.servesAndRamps()
	u.binds()
}

func TestEveryArchive(t *testing.T) {
	t.Parallel()
	sums := mustShell(t, release, "sha256sum --check --strict SHA256SUMS")
	archives, _ := filepath.Glob(release + "/graft_*.tar.gz")
	for _, archive := range archives {
		name, dir := filepath.Base(archive), t.TempDir()
		matches(t, "the checksums", sums, "^"+regexp.QuoteMeta(name)+": OK$")
		mustShell(t, dir, `tar -xzf "$1" --strip-components=1`, archive)
		info, err := buildinfo.ReadFile(dir + "/graft")
		testrig.Must(t, err)
		part := strings.Split(strings.TrimSuffix(name, ".tar.gz"), "_")
		matches(t, name, info.String(), `^mod\tgraft\tv`+regexp.QuoteMeta(part[1]), "GOOS="+part[2]+"$", "GOARCH="+part[3]+"$", "CGO_ENABLED=0", "-trimpath=true")
		if part[2] != "linux" {
			continue
		}
		binary, err := elf.Open(dir + "/graft")
		testrig.Must(t, err)
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", name)
		}
		testrig.Must(t, binary.Close())
		mustShell(t, dir, `dpkg-deb --extract "$1"/graft_*_"${2/%arm/armhf}".deb root; cmp graft root/usr/bin/graft`, release, part[3])
	}
}
