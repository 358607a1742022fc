//go:build linux

package sdk

import (
	"path/filepath"
	"strings"
	"testing"
)

// Each host decides, forks, and sees a new datafile in both the child and the parent. The child tracks an event.
func TestAClientWorksAndPollsAcrossFork(t *testing.T) {
	for name, host := range map[string][]string{"python": {"python3", "testdata/host.py"}, "perl": {"perl", "testdata/host.pl"}, "c": nil} {
		for _, mode := range []string{"inprocess", "sidecar"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				folder, command := begin(t), host
				if command == nil {
					command = []string{compile(t, folder, "testdata/host.c", "graft_flags")}
				}
				datafile, s := filepath.Join(folder, "flags.yaml"), serve(t, "")
				replace(t, datafile, read(t, "testdata/flags.yaml"))
				replace(t, datafile+".next", "flags: {later: on}")
				if output := run(t, folder, []string{"GRAFT_MODE=" + mode}, append(command, datafile, s.URL)...); output != "ok\n" {
					t.Errorf("the host wrote %q", output)
				}
				if n := strings.Count(s.events.String(), `"key":"bought"`); n != 1 {
					t.Errorf("the child's event arrived %d times:\n%s", n, &s.events)
				}
				if name != "c" { // which sends no tags. Perl's revenue is a string.
					wantIn(t, s.events.String(), `},"revenue":1200`)
				}
			})
		}
	}
}

func TestOptimizelyDropIn(t *testing.T) {
	folder, s := begin(t), serve(t, read(t, "testdata/datafile.json"))
	program := compile(t, folder, "testdata/optimizely.c", "optimizely-sdk")
	const want = `optimizely_sdk_client: the SDK key is empty
optimizely_sdk_client: the SDK key is empty
optimizely_sdk_client: ./missing.json: no such file or directory
optimizely_sdk_client: GRAFT_FLAGS_POLL must be a number of seconds, such as 30
ok
`
	if output := run(t, folder, []string{"GRAFT_FLAGS_DATAFILE=" + s.URL, "GRAFT_FLAGS_EVENTS=" + s.URL}, program); output != want {
		t.Errorf("the host wrote %q", output)
	}
	events := s.events.String()
	wantIn(t, events, `"activated"`, `"key":"bought"`, `"value":19.99`, `"forked"`)
	if strings.Contains(events, `"unseen"`) {
		t.Errorf("reading a variable or a variation recorded an impression:\n%s", events)
	}
	symbols := run(t, folder, nil, "nm", "-D", "--defined-only", out+"/c/lib/liboptimizely-sdk.so")
	if strings.Count(symbols, " T ") != 14 || strings.Count(symbols, " T optimizely_sdk_") != 14 {
		t.Errorf("the library must export the 14 functions:\n%s", symbols)
	}
}
