package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// These tests run real servers, which `make test` installs.

// launch starts a server with a listening socket as its descriptor 3, and returns the address for an upstream.
func launch(t *testing.T, network string, command ...string) string {
	t.Helper()
	address, scheme := "127.0.0.1:0", "http://"
	if network == "unix" {
		address, scheme = filepath.Join(shortDir(t), "app.sock"), "unix:"
	}
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	socket, err := l.(interface{ File() (*os.File, error) }).File()
	must(t, err)
	defer socket.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.ExtraFiles = []*os.File{socket}
	cmd.Env = append(os.Environ(), "SERVER_STARTER_PORT="+l.Addr().String()+"=3", "PYTHONDONTWRITEBYTECODE=1", "HOME="+shortDir(t))
	runServer(t, cmd)
	return scheme + l.Addr().String()
}

func runServer(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	output := new(lockedBuffer)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: `make test` installs it, and puts it on PATH", err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if _ = cmd.Wait(); t.Failed() {
			t.Log(output.String())
		}
	})
}

// shortDir returns a folder whose path leaves room for a socket's.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "graft")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func starlet(options ...string) []string {
	return append([]string{"plackup", "-s", "Starlet", "-E", "deployment", "-a", "testdata/app.psgi"}, options...)
}

func gunicorn(options ...string) []string {
	return append([]string{"gunicorn", "--bind", "fd://3", "--chdir", "testdata", "app:app"}, options...)
}

// pinning makes each of Starlet's workers stay with its connection for longer than any test waits.
var pinning = []string{"--max-keepalive-reqs", "1000000", "--max-reqs-per-child", "1000000", "--keepalive-timeout", "600"}

func TestPreforkServers(t *testing.T) {
	twoPinned := starlet(append(pinning, "--max-workers", "2")...)
	for name, c := range map[string]struct {
		network, settings string
		command           []string
		connections       int // the most that may be made; 0 if any number
	}{
		"Starlet":                {"tcp", "", starlet("--max-workers", "2", "--max-reqs-per-child", "20"), 0},
		"Starlet, capped":        {"tcp", "max_connections: 2", twoPinned, 2},
		"Starlet, no keep-alive": {"tcp", "keepalive: false", twoPinned, 0},
		"Starlet, Unix socket":   {"unix", "max_connections: 2", twoPinned, 0},
		"Starlet, recycled":      {"tcp", "max_connections: 2", starlet("--max-workers", "2", "--max-keepalive-reqs", "7", "--max-reqs-per-child", "20", "--keepalive-timeout", "600"), 0},
		"gunicorn":               {"tcp", "", gunicorn("--workers", "2", "--max-requests", "100"), 0},
		"gunicorn, Unix socket":  {"unix", "", gunicorn("--workers", "2"), 0},
		"gunicorn, threads":      {"tcp", "max_connections: 4", gunicorn("--threads", "4", "--keep-alive", "600"), 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, bare, launch(t, c.network, c.command...)+", "+strings.TrimSuffix("balance: round-robin, "+c.settings, ", "))
			var peers sync.Map
			together(16, func(i int) {
				content := noiseOf(i, 300<<10)
				target := fmt.Sprintf("/a%%2Fb/%%25//%d?a=1;2&b=+", i)
				of := func(text string) string { return digest(strings.NewReader(text)) }
				echo := digest(bytes.NewReader(content))
				for range 3 {
					for _, call := range []struct {
						method, target string
						body           io.Reader
						want           string
					}{
						{"GET", target, nil, of(target)},
						{"HEAD", target, nil, of("")},
						{"GET", "/stream", nil, of("onetwothree")},
						{"POST", "/echo", bytes.NewReader(content), echo},
						{"PUT", "/echo", io.MultiReader(bytes.NewReader(content)), echo},
					} {
						req, _ := http.NewRequest(call.method, r.url()+call.target, call.body)
						resp, err := r.client.Do(req)
						if err != nil {
							t.Error(err)
							return
						}
						equal(t, call.method+" "+call.target, resp.Status+digest(resp.Body), "200 OK"+call.want)
						peers.Store(resp.Header.Get("X-Peer"), true)
						_ = resp.Body.Close()
					}
				}
			})
			made := 0
			for range peers.Range {
				made++
			}
			if c.connections > 0 && made > c.connections {
				t.Errorf("%d connections were made", made)
			}
		})
	}
}

func TestExtraCallsPinNoWorker(t *testing.T) {
	t.Parallel()
	legacy := launch(t, "tcp", starlet(append(pinning, "--max-workers", "1")...)...)
	r := start(t, moving+"{to: port, start: 100%%}", "{servers: "+legacy+", idle_timeout: 10m}", launch(t, "tcp", gunicorn()...), "")
	for i := range 20 {
		r.get(fmt.Sprint("/", i))
	}
	equal(t, "compared", r.settle().Compared, 20)
	r.move("legacy")
	equal(t, "the only worker's answer", r.get("/free"), "/free")
}

// nginx is on both sides here: in front as a trusted proxy, and behind as a server of files.
func TestBetweenTwoNginx(t *testing.T) {
	t.Parallel()
	dir := shortDir(t)
	must(t, os.Chmod(dir, 0o755))
	content := noiseOf(1, 3<<20)
	must(t, os.WriteFile(filepath.Join(dir, "file"), content, 0o644))
	r := start(t, "forwarded: {trusted: 127.0.0.1}\nupstreams: {app: 'unix:%s/back.sock'}\nroutes: [{to: app}]", dir)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(strings.NewReplacer("DIR", dir, "GRAFT", r.url()).Replace(`
daemon off; pid DIR/pid; error_log stderr; events {}
http {
	access_log off; sendfile on; proxy_buffering off;
	client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
	server {
		listen unix:DIR/front.sock;
		location / { proxy_pass GRAFT; proxy_set_header X-Forwarded-For 10.1.1.1; proxy_set_header X-Forwarded-Proto https; }
	}
	server {
		listen unix:DIR/back.sock; root DIR; client_max_body_size 1k;
		location = /who { return 200 "$http_x_forwarded_for $http_x_forwarded_proto"; }
	}
}`)), 0o644))
	runServer(t, exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", filepath.Join(dir, "nginx.conf")))
	var front net.Conn
	eventually(t, "nginx serves", func() (ok bool) {
		if status, _ := r.do("GET", "/who", ""); status == 200 {
			front, _ = net.Dial("unix", filepath.Join(dir, "front.sock"))
		}
		return front != nil
	})
	c := newPeer(t, front)
	c.send("GET /who HTTP/1.1\nHost: h\n\nGET /file HTTP/1.1\nHost: h\n\n")
	_, text := c.response(200)
	equal(t, "forwarded", text, "10.1.1.1, 127.0.0.1 https")
	_, text = c.response(200)
	equal(t, "file", digest(strings.NewReader(text)), digest(bytes.NewReader(content)))

	status, text := r.do("GET", "/file", "", "Range", "bytes=100-99999")
	equal(t, "range", fmt.Sprint(status, text == string(content[100:100000])), "206 true")
	status, _ = r.do("POST", "/file", strings.Repeat("x", 20<<20))
	equal(t, "a large upload", status, 413)
}
