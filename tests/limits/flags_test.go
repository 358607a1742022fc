//go:build bulk

package limits

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

func TestFlagsEval(t *testing.T) {
	r := newRig(t, usualCap)
	eval := func(line string) string {
		cmd := r.command(r.graft, "flags", "eval", "--datafile", "flags.yaml")
		cmd.Stdin = strings.NewReader(line)
		return outcome(cmd)
	}
	const on, ask = `"enabled":true`, `{"flag":"f","user":"ann"`
	r.write("flags.yaml", "flags: {f: {rules: [{when: {n: {gt: 0}}}]}}")
	bothSides(t, "a number", 1<<53, on, `"enabled":false`, func(n int) string { return eval(fmt.Sprintf(`%s,"attributes":{"n":%d}}`, ask, n)) })
	bothSides(t, "a line", mb, "exit 0", "over 1 MiB", func(n int) string { return eval(pad(ask+`,"attributes":{"a":"`, "\"}}\n", n)) })
	bothSides(t, "a datafile", 64*mb, on, "over 64 MiB", func(n int) string {
		r.write("flags.yaml", pad("flags: {f: on}\n#", "\n", n))
		return eval(ask + "}")
	})
}

func TestFlagsShortForm(t *testing.T) {
	r := newRig(t, 4096)
	load := func(flag string) string {
		r.write("flags.yaml", "flags: {f: "+flag+"}")
		return r.run("flags", "eval", "--datafile", "flags.yaml")
	}
	bothSides(t, "levels", 100, "exit 0", "100 levels", func(n int) string { return load("{variables: {v: " + nest("[", "1", "]", n-4) + "}}") })
	bothSides(t, "values", 5_000_000, "exit 0", "5000000 values", func(n int) string {
		return load("{rules: [{users: [" + strings.Repeat("a,", n-10) + "]}]}")
	})
}

func TestFlagsOverOFREP(t *testing.T) {
	r := newRig(t, usualCap)
	r.write("flags.yaml", "flags: {f: on}")
	g := r.start("flags: {datafile: flags.yaml}")
	url, token := "http://"+g.Admin+"/ofrep/v1/evaluate/flags/f", g.file("ofrep.token")
	request := func(size int) string { return pad(`{"context":{"targetingKey":"`, `"}}`, size) }
	open := 0
	bothSides(t, "connections that are kept", 64, "closes: false", "closes: true", func(n int) string {
		for ; open < n-1; open++ {
			dial(t, g.Admin)
		}
		open++
		post, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(request(100)))
		post.Header.Set("X-API-Key", token)
		response, err := new(http.Transport).RoundTrip(post)
		testrig.Must(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		return fmt.Sprint("closes: ", response.Close)
	})
	bothSides(t, "a request", mb, "200", "over 1 MiB", func(n int) string { return fetch(client, "POST", url, request(n), "X-API-Key", token) })
}

var buildingSDK sync.Once

// sdk returns the folder of the SDKs and of the module for nginx.
func sdk(t *testing.T) string {
	out := filepath.Join(programs, "sdk")
	buildingSDK.Do(func() {
		build(t, testrig.Root(t), "sdk/build.sh", graft(t), out)
		build(t, testrig.Root(t), "nginx/build.sh", out)
	})
	return out
}

func TestFlagsInAnSDK(t *testing.T) {
	r := newRig(t, usualCap)
	r.write("flags.yaml", "flags: {f: on}")
	python := func(script string) func(int) string {
		return r.python(sdk(t), "inprocess", "from graft_flags import Client\nimport time\n"+script)
	}
	bothSides(t, "clients", 256, "exit 0: 256", "exit 1", python(`print(sum(Client("flags.yaml", poll=60 + i).enabled("f", "ann", None) for i in range(n)))`))

	// An event is a few hundred bytes more than its tag.
	server := hang(t)
	tracking := fmt.Sprintf(`client = Client("flags.yaml", events=%q, flush=3600)
def track(size): client.track("e", "ann", None, {"tag": size * "a"})
`, server.url)
	around(t, "a batch", 511*kb, 512*kb, "0 sent", "1 sent", func(n int) string {
		python(tracking + "track(n); time.sleep(1)")(n)
		return fmt.Sprint(server.waiting.Load(), " sent")
	})
	around(t, "an event", mb-kb, mb, "exit 0", "over 1 MiB", python(tracking+"track(n)"))
	bothSides(t, "events that wait", 16, "exit 0", "is full", python(tracking+"for _ in range(n): track(1023 * 1024)"))
}

func TestFlagsInNginx(t *testing.T) {
	r, address := newRig(t, usualCap), testrig.FreeAddr(t)
	const answers = 256
	datafile := "flags:\n  f:\n    variables: {text: none}\n    rules:\n"
	for i := range answers {
		datafile += fmt.Sprintf("      - {when: {a1: %d}, variables: {text: t%[1]d}}\n", i)
	}
	r.write("flags.yaml", datafile)
	me, err := user.Current()
	testrig.Must(t, err)
	configure := func(attributes int) []string {
		var directives string
		for i := range attributes {
			directives += fmt.Sprintf("graft_flags_attribute a%d $arg_a%[1]d;", attributes-i)
		}
		r.write("nginx.conf", fmt.Sprintf(`load_module %s/c/lib/ngx_http_graft_flags_module.so;
			user %s; daemon off; pid nginx.pid; events {}
			http {
				access_log off; client_body_temp_path t; fastcgi_temp_path t; proxy_temp_path t; scgi_temp_path t; uwsgi_temp_path t;
				graft_flags flags.yaml cache=off; graft_flags_user $arg_user; graft_flag $text f variable=text; %s
				server { listen %s; return 200 $text; }
			}`, sdk(t), me.Username, directives, address))
		return []string{"-p", r.dir, "-c", "nginx.conf", "-e", "stderr"}
	}
	bothSides(t, "attributes", 128, "exit 0", "128", func(n int) string { return outcome(r.command("nginx", append(configure(n), "-t")...)) })

	nginx := r.command("nginx", configure(128)...)
	nginx.Stderr = os.Stderr
	testrig.Must(t, nginx.Start())
	t.Cleanup(func() { _, _ = nginx.Process.Signal(syscall.SIGTERM), nginx.Wait() })
	testrig.Await(t, "nginx", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	// The other limits are those of what a worker keeps, and only speed may show them.
	decide := func(user string, answer int) {
		if got := fetch(client, "GET", fmt.Sprintf("http://%s/?user=%s&a1=%d", address, user, answer), ""); got != fmt.Sprint("200 t", answer) {
			t.Fatalf("%.20s, with %d, got %s", user, answer, got)
		}
	}
	for _, c := range []struct{ users, answers int }{{1000, answers - 1}, {20_000, answers}} {
		for i := range 2 * c.users {
			decide(word(i%c.users), i%c.users%c.answers)
		}
	}
	for size := 3 * kb; size < 5*kb; size++ {
		decide(pad("", "", size), size%answers)
	}
}
