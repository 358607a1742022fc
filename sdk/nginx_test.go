//go:build linux

package sdk

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

type nginx struct {
	*testing.T
	folder, addr string
	master       *exec.Cmd
	log          testrig.Log
}

func newNginx(t *testing.T) *nginx {
	n := &nginx{T: t, folder: begin(t), addr: testrig.FreeAddr(t)}
	n.write("flags.yaml", read(t, "testdata/flags.yaml"))
	return n
}

func (n *nginx) write(name, content string) { replace(n.T, filepath.Join(n.folder, name), content) }

// configure takes the directives of the http block, and of its one server.
func (n *nginx) configure(inHTTP, inServer string) {
	n.write("nginx.conf", fmt.Sprintf(`load_module %s/c/lib/ngx_http_graft_flags_module.so;
		daemon off; pid nginx.pid; error_log stderr warn; worker_processes 2; events {}
		http {
			access_log off; client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
			%s
			server { listen %s; %s }
		}`, out, inHTTP, n.addr, inServer))
}

func (n *nginx) command(arguments ...string) *exec.Cmd {
	return exec.Command("nginx", append([]string{"-p", n.folder, "-c", "nginx.conf", "-e", "stderr"}, arguments...)...)
}

func (n *nginx) start() {
	n.master = n.command()
	n.master.Stderr, n.master.SysProcAttr = &n.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	testrig.Must(n, n.master.Start())
	n.Cleanup(func() {
		n.stop()
		if log := n.log.String(); n.Failed() || strings.Contains(log, "[alert]") && !strings.Contains(log, "signal 9") {
			n.Errorf("nginx logged:\n%s", log)
		}
	})
	testrig.Await(n, "nginx to listen", func() bool {
		c, err := net.Dial("tcp", n.addr)
		return err == nil && c.Close() == nil
	})
}

func (n *nginx) stop() {
	if n.master.ProcessState == nil {
		_ = n.master.Process.Signal(syscall.SIGQUIT)
		_ = n.master.Wait()
	}
}

func (n *nginx) workers() []string {
	return strings.Fields(read(n.T, fmt.Sprintf("/proc/%d/task/%[1]d/children", n.master.Process.Pid)))
}

// get uses a new connection, so that no retry hides a failure. It returns the body or the error.
func (n *nginx) get(path string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.addr + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (n *nginx) want(path, body string) {
	n.Helper()
	if got := n.get(path); got != body {
		n.Errorf("%s gave %q, want %q", path, got, body)
	}
}

func (n *nginx) await(path, body string) {
	n.Helper()
	testrig.Await(n, body, func() bool { return n.get(path) == body })
}

func TestNginxExampleFollowsItsDatafile(t *testing.T) {
	n, datafile := newNginx(t), read(t, "../nginx/example/flags.yaml")
	n.write("flags.yaml", datafile)
	n.write("nginx.conf", strings.NewReplacer("../../bin/sdk", out, "127.0.0.1:8088", n.addr).Replace(read(t, "../nginx/example/nginx.conf")))
	n.start()
	n.want("/", "hello world\n")
	n.want("/?user=ann&country=NO&age=33", "hei verden\n")
	n.write("flags.yaml", "flags: [")
	n.log.Await(t, "the last good datafile goes on serving")
	n.want("/", "hello world\n")
	n.write("flags.yaml", strings.Replace(datafile, "hello world", "good morning", 1))
	n.await("/", "good morning\n")
}

func TestNginxVariables(t *testing.T) {
	n, s := newNginx(t), serve(t, "from the origin")
	n.configure(`graft_flags flags.yaml cache=cache flush=1h events=`+s.URL+`;
		graft_flags_user $arg_user; graft_flags_attribute country $arg_country; graft_flags_attribute age $arg_age;
		graft_flag $on greeting; graft_flag $variation greeting variation; graft_flag $rule greeting rule; graft_flag $reason greeting reason;
		graft_flag $text greeting variable=text; graft_flag $loud greeting variable=loud; graft_flag $sizes greeting variable=sizes;
		graft_flag $none greeting variable=none; graft_flag $staff staff; graft_flag $gone gone reason;
		map $staff $origin { 1 `+s.URL+`; default http://`+n.addr+`/gone; }
		log_format flags "$arg_user $staff";`,
		`location / { return 200 "$on|$variation|$rule|$reason|$text|$loud|$sizes|$none"; }
		location /gone { return 200 $gone; }
		location /proxy { proxy_pass $origin; access_log flags.log flags; }
		location /own { graft_flags_attribute staff $arg_staff; if ($staff) { return 200 "staff $on"; } return 200 other; }
		location /loop { graft_flags_user looped$on; return 200 answered$on; }`)
	n.start()
	n.want("/?user=once&country=NO&age=33", "1|on|adults|targeted|hei på deg|1|[1,2]|")
	n.want("/?country=NO&age=young", "0|off|default|everyone|hello world|0|[1,2]|")
	n.want("/proxy?user=ann", "from the origin")
	n.want("/proxy?user=bob", "not-found")
	n.want("/own?staff=true&country=NO&age=33", "staff 0")
	n.want("/own?staff=0&user="+strings.Repeat("x", 7000), "other")
	wantIn(t, n.get("/loop"), "answered")
	n.stop()
	wantIn(t, read(t, n.folder+"/flags.log"), "ann 1\n", "bob 0\n")
	for _, user := range []string{`"once"`, `"looped`} {
		if count := strings.Count(s.events.String(), user); count != 1 {
			t.Errorf("one request of %s left %d impressions by the time that nginx had stopped", user, count)
		}
	}
}

// Each user comes twice, with ids of every length.
func TestNginxReusesOnlyTheSameDecision(t *testing.T) {
	n := newNginx(t)
	n.configure(`graft_flags flags.yaml cache=off; graft_flags_user $arg_user; graft_flags_attribute country NO;
		graft_flags_attribute age $arg_age; graft_flag $text greeting variable=text; graft_flag $staff staff;`,
		`location / { return 200 "$staff $text"; }
		location /other { graft_flags_attribute country NO; graft_flags_attribute size $arg_age; return 200 $text; }`)
	n.start()
	for i := range 200 {
		padding := strings.Repeat("x", i%100)
		n.want("/?age=33&user=ann", "1 hei på deg")
		n.want("/other?age=33&user=ann", "hello world")
		n.want(fmt.Sprint("/?age=17&user=", padding), "0 hello world")
		n.want(fmt.Sprint("/?age=18&user=", padding), "0 hei på deg")
	}
}

// The module finds arguments itself. Braces leave that to nginx.
func TestNginxArgumentsAreThoseOfNginx(t *testing.T) {
	n := newNginx(t)
	n.configure(`graft_flags flags.yaml cache=off; graft_flag $staff staff; graft_flags_user $arg_User; map $uri $arg_mapped { default ann; }`,
		`location / { return 200 $staff; }
		location /nginx { graft_flags_user "${arg_user}"; return 200 $staff; }
		location /set { set $arg_user ann; return 200 $staff; }
		location /map { graft_flags_user $arg_mapped; return 200 $staff; }
		location /rewrite { rewrite ^ /?user=ann? last; }`)
	n.start()
	for query, want := range map[string]string{
		"": "0", "user": "0", "user=": "0", "user=ann": "1", "USER=ann&": "1", "&&user&user=ann": "1", "xuser=ann": "0", "users=ann": "0",
		"user=&user=ann": "0", "user=ann&user=bob": "1", "a=user=ann": "0", "a=1;user=ann": "0", "user=ann=": "0", "usex=bob&user=ann&a": "1",
	} {
		n.want("/?"+query, want)
		n.want("/nginx?"+query, want)
	}
	for _, path := range []string{"/set", "/map", "/rewrite"} {
		n.want(path+"?user=bob&mapped=bob", "1")
	}
}

func TestNginxCountsEachRequestOfAReturningUser(t *testing.T) {
	n, s := newNginx(t), serve(t, "")
	n.configure(`graft_flags flags.yaml cache=off events=`+s.URL+`; graft_flags_user ann; graft_flag $staff staff;`, `return 200 $staff;`)
	n.start()
	for range 5 {
		n.want("/", "1")
	}
	n.stop()
	if count := strings.Count(s.events.String(), `"ann"`); count != 5 {
		t.Errorf("5 requests left %d impressions", count)
	}
}

func TestNginxKeepsLineBreaksOutOfHeaders(t *testing.T) {
	n := newNginx(t)
	n.write("flags.yaml", `flags: {f: {variables: {text: "a\r\nSet-Cookie:\x7fb"}, rules: [{users: [ann]}]}}`)
	n.configure(`graft_flags flags.yaml cache=off; graft_flag $text f variable=text; graft_flag $raw f raw=text;`, `return 200 "$text|$raw";`)
	n.start()
	n.want("/", "a  Set-Cookie: b|a\r\nSet-Cookie:\x7fb")
}

// The sizes lie on both sides of the room that a worker shares with Go.
func TestNginxValuesOfEveryFormAndSize(t *testing.T) {
	n, long := newNginx(t), strings.Repeat("y", 5000)
	n.write("flags.yaml", `flags:
  inner: {rules: [{name: late, when: {last: z}}]}
  outer: {variables: {text: short}, rules: [{name: long, when: {big: 1, last: z}, variables: {text: `+long+`}}]}`)
	n.configure(`graft_flags flags.yaml cache=off; graft_flags_user $arg_user; graft_flag $inner inner; graft_flag $text outer variable=text;`,
		`location /plain { graft_flags_attribute last $arg_last; return 200 $inner; }
		location /braces { graft_flags_attribute last ${arg_a}$arg_b; return 200 $inner; }
		location ~ ^/capture/(.) { graft_flags_attribute last $1; return 200 $inner; }
		location /large { graft_flags_attribute last z; graft_flags_attribute big $arg_big; graft_flags_user a$arg_user; return 200 $inner$text; }`)
	n.start()
	for _, size := range []int{0, 4078, 4079, 4080, 7000} {
		user := "user=" + strings.Repeat("x", size)
		n.want("/plain?last=z&"+user, "1")
		n.want("/plain?"+user, "0")
		n.want("/large?big=1&"+user, "1"+long)
		n.want("/large?big=0&"+user, "1short")
	}
	n.want("/braces?b=z", "1")
	n.want("/capture/z", "1")
	n.want("/capture/a", "0")
}

// Each flag needs the one before it, the second through a map. Which of them a request reads first must not matter.
func TestNginxFlagsAsAttributesInAnyOrder(t *testing.T) {
	n, s := newNginx(t), serve(t, "")
	n.write("flags.yaml", `flags:
  a: {rules: [{when: {plain: 1, a: {exists: false}, b: {exists: false}}}]}
  b: {rules: [{when: {tier: gold}}]}
  c: {rules: [{when: {a: 1, b: 1}}]}`)
	orders, locations := []string{"$a$b$c$tier", "$b$a$tier$c", "$c$tier$b$a", "$tier$c$a$b"}, ""
	for i, order := range orders {
		locations += fmt.Sprintf("location /%d { return 200 %s; }", i, order)
	}
	n.configure(`graft_flags flags.yaml cache=off flush=1h events=`+s.URL+`; graft_flag $c c; graft_flag $b b; graft_flag $a a;
		map $a $tier { 1 gold; default none; }
		graft_flags_attribute a $a; graft_flags_attribute tier $tier; graft_flags_attribute b $b; graft_flags_attribute plain $arg_plain;`, locations)
	n.start()
	for i, order := range orders {
		n.want(fmt.Sprintf("/%d?plain=1", i), strings.NewReplacer("$a", "1", "$b", "1", "$c", "1", "$tier", "gold").Replace(order))
	}
	n.stop()
	if count := strings.Count(s.events.String(), "flag_key"); count != 3*len(orders) {
		t.Errorf("%d requests for three flags left %d impressions", len(orders), count)
	}
}

func TestNginxChecksItsInput(t *testing.T) {
	const good = "graft_flags flags.yaml cache=off;"
	n, s := newNginx(t), serve(t, "flags: {a: on}")
	n.write("bad.yaml", "flags:\n  a: sometimes\n")
	for _, c := range []struct {
		directives, message string
		passes              bool
	}{
		{"", "successful", true},
		{good, "successful", true},
		{good + "graft_flag $a greting;", `no flag "greting"`, true},
		{good + "graft_flag $a greeting variable=txt;", `no variable "txt"`, true},
		{"graft_flags missing.yaml cache=off;", "no such file", false},
		{"graft_flags bad.yaml cache=off;", "line 2", false},
		{"graft_flags flags.yaml poll=soon;", `"poll=soon"`, false},
		{"graft_flags flags.yaml pol=1s;", "expected poll=", false},
		{"graft_flags flags.yaml cache=off events=nowhere;", "events: a URL must be", false},
		{"graft_flags " + s.URL + " cache=off;", "needs a cache", false},
		{"graft_flags " + s.URL + " cache=flags.yaml/below;", "cannot write to", false},
		{good + good, "duplicate", false},
		{"graft_flag $a greeting;", "needs a datafile", false},
		{good + "graft_flag a greeting;", "expected a variable", false},
		{good + "graft_flag $a greeting colour;", "expected enabled", false},
		{good + "graft_flag $a greeting; graft_flag $a staff;", "duplicate", false},
		{good + "graft_flag $uri greeting;", "duplicate", false},
		{good + "graft_flags_user $nobody;", `unknown "nobody" variable`, false},
	} {
		n.configure(c.directives, "")
		if output, err := n.command("-t").CombinedOutput(); (err == nil) != c.passes || !strings.Contains(string(output), c.message) {
			t.Errorf("%s: %v, want %q in:\n%s", c.directives, err, c.message, output)
		}
	}
}

func TestNginxSurvivesReloadsUnderLoad(t *testing.T) {
	n, s := newNginx(t), serve(t, "flags: {a: on}")
	directives := "graft_flags " + s.URL + " cache=cache; graft_flag $a a;"
	n.configure(directives, "return 200 $a-0;")
	n.start()
	var load sync.WaitGroup
	done := make(chan struct{})
	defer load.Wait()
	defer close(done)
	for range 4 {
		load.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
				}
				if got := n.get("/"); !strings.HasPrefix(got, "1-") {
					t.Errorf("during a reload: %s", got)
					return
				}
			}
		})
	}
	for i := 1; i <= 5; i++ {
		n.configure(directives, fmt.Sprintf("return 200 $a-%d;", i))
		testrig.Must(t, n.master.Process.Signal(syscall.SIGHUP))
		n.await("/", fmt.Sprint("1-", i))
	}
	n.configure("graft_flags missing.yaml cache=off;", "")
	testrig.Must(t, n.master.Process.Signal(syscall.SIGHUP))
	n.log.Await(t, "no such file")
	testrig.Await(t, "old workers to end", func() bool { return len(n.workers()) == 2 })
	n.want("/", "1-5")
	if maps := read(t, fmt.Sprintf("/proc/%d/maps", n.master.Process.Pid)); strings.Contains(maps, "graft_flags-go.so") {
		t.Error("the master has loaded Go")
	}
}

func TestNginxWorkersStartWhileTheServerHangs(t *testing.T) {
	n, s := newNginx(t), serve(t, "flags: {a: on}")
	n.configure("graft_flags "+s.URL+" cache=cache poll=50ms; graft_flag $a a reason;", "return 200 $a;")
	n.start()
	n.want("/", "everyone")
	s.datafile.Store("")
	killWorkers := func() {
		old := n.workers()
		run(t, n.folder, nil, "sh", "-c", "kill -KILL "+strings.Join(old, " "))
		testrig.Await(t, "new workers", func() bool {
			now := n.workers()
			return len(now) == 2 && !slices.Contains(old, now[0]) && !slices.Contains(old, now[1])
		})
	}
	killWorkers()
	n.want("/", "everyone")

	// With no cache either, they say that they have not waited.
	testrig.Must(t, os.RemoveAll(n.folder+"/cache"))
	killWorkers()
	n.want("/", "no-datafile")
	n.log.Await(t, "has not arrived yet")
}
