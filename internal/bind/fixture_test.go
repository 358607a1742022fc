//go:build linux

package bind

import (
	"path/filepath"
	"strings"
	"testing"
)

// cases are what each program in testdata/hosts must have passed, each with no handle left alive.
const cases = `memory constants numbers strings binary containers signatures structs times anything changes cycles handles errors
	panics contexts callbacks failing_callbacks iterators threads names`

// compileCases returns a program that is linked with a fixture's binding and with that of package awkward.
func compileCases(t *testing.T, in func(string) string, fixture, flags string) string {
	program := filepath.Join(t.TempDir(), "cases")
	run(t, "gcc -pthread "+strict+" "+flags+` testdata/hosts/cases.c $(pkg-config --cflags --libs fixture awkward) -o "$program"`,
		"program="+program, "PKG_CONFIG_PATH="+in(fixture+"/c/lib/pkgconfig")+":"+in("awkward/c/lib/pkgconfig"))
	return program
}

func TestFixture(t *testing.T) {
	in := built(t)
	wanted := "ok " + strings.Join(strings.Fields(cases), "\nok ")
	for host, command := range map[string]string{
		"c":         compileCases(t, in, "fixture", ""),
		"sanitized": compileCases(t, in, "sanitized", "-g "+sanitize),
		"perl":      "perl testdata/hosts/cases.pl",
		"python":    "python3 -W error testdata/hosts/cases.py",
	} {
		for _, mode := range modes {
			t.Run(host+"/"+mode, func(t *testing.T) {
				t.Parallel()
				// A round drops an object, a string and an error. The glue is the same in both modes, so only the quick one drops a million.
				rounds := "334000"
				if mode == "sidecar" || host == "sanitized" {
					rounds = "10000"
				}
				got := run(t, "exec "+command, "GRAFT_MODE="+mode, "ROUNDS="+rounds,
					"PERL5LIB="+in("fixture/perl/lib")+":"+in("awkward/perl/lib"), "PYTHONPATH="+in("fixture/python")+":"+in("awkward/python"))
				if got != wanted {
					t.Errorf("got:\n%s", got)
				}
			})
		}
	}
}

func TestHeadersSuitStrictCompilers(t *testing.T) {
	in := built(t)
	for _, compiler := range []string{"gcc -x c -std=c99", "gcc -x c -std=c11", "g++ -x c++ -std=c++11", "g++ -x c++ -std=c++20"} {
		run(t, compiler+" -pedantic "+strict+` $(pkg-config --cflags fixture awkward) - $(pkg-config --libs fixture awkward) -o "$program" <<-END
			#include <fixture.h>
			#include <awkward.h>
			int main(void) { return fixture_nothing() || awkward_user_id(NULL); }
			END
			"$program"`, "program="+filepath.Join(t.TempDir(), "main"), "PKG_CONFIG_PATH="+in("fixture/c/lib/pkgconfig")+":"+in("awkward/c/lib/pkgconfig"))
	}
	mustMention(t, run(t, "cat "+in("fixture/c/include/fixture.h")), "/* Add adds n, and returns the sum. */\nint fixture_counter_add(")
}

func TestStubsPassMypy(t *testing.T) {
	in := built(t)
	misuse := filepath.Join(t.TempDir(), "misuse.py")
	output, _ := try(t, `printf 'import fixture\nfixture.sum("1")\nfixture.chain(1).value\n' >"$misuse"
		mypy --strict --no-error-summary --hide-error-context --cache-dir=/dev/null testdata/hosts/cases.py "$misuse"`,
		"misuse="+misuse, "MYPYPATH="+in("fixture/python")+":"+in("awkward/python"))
	mustMention(t, output, `misuse.py:2: error: Argument 1 to "sum" has incompatible type "str"`, `misuse.py:3: error: Item "None" of "Node | None"`)
	if strings.Count(output, "error:") != 2 {
		t.Errorf("only the misuse may fail:\n%s", output)
	}
}

func TestPOD(t *testing.T) {
	in := built(t)
	checked := run(t, "podchecker "+in("fixture/perl/lib/*.pm")+" "+in("awkward/perl/lib/*.pm"))
	if strings.Count(checked, "syntax OK") != 3 || strings.Contains(checked, "WARNING") {
		t.Error(checked)
	}
	mustMention(t, run(t, "pod2text -w 200 "+in("awkward/perl/lib/Awkward.pm")), "=cut", `\N{ \x \u12 C<open <b> ??/`, "=head1 indented", "=pod")
	mustMention(t, run(t, "pod2text "+in("fixture/perl/lib/Fixture.pm")), "my $result = $counter->add($n);", "Add adds n, and returns the sum.", "# throws")
}
