package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"graft/internal/config"
	"graft/internal/gateway"
	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/store"
	"graft/internal/testrig"
)

// patience bounds every wait in these tests. None of them measures time by it. It is below the gateway's own timeouts.
const patience = 45 * time.Second

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("graft/internal/sock.(*poller).start.func1"),
		goleak.IgnoreAnyFunction("graft/internal/sock.(*poller).run"))
}

// rig is a gateway on a free port.
type rig struct {
	*gateway.Gateway
	t      *testing.T
	dir    string
	scheme string
	stdout *lockedBuffer
	log    *lockedBuffer
	stop   func()
	client *http.Client
}

// emptyStore is copied for each gateway, since making its tables took a fifth of these tests' time.
var emptyStore = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "graft-store-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	s, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := s.Close(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, store.File))
})

// start runs a gateway on a configuration, written as for Sprintf.
func start(t *testing.T, yaml string, args ...any) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), scheme: "http", stdout: new(lockedBuffer), log: new(lockedBuffer)}
	c := r.parse(yaml, args...)
	// A replica needs an id of its own, which comes with a new store.
	if c.Data == filepath.Join(r.dir, config.DefaultData) && !strings.Contains(string(c.Text), "store:") {
		empty, err := emptyStore()
		must(t, errors.Join(err, os.Mkdir(c.Data, 0o700), os.WriteFile(filepath.Join(c.Data, store.File), empty, 0o600)))
	}
	// A reserve that is one hole spares each gateway the writing of 2 MB.
	if reserve := filepath.Join(c.Data, "reserve"); os.MkdirAll(c.Data, 0o700) == nil && os.WriteFile(reserve, nil, 0o600) == nil {
		must(t, os.Truncate(reserve, 2<<20))
	}
	s, err := store.Open(c.Data)
	must(t, err)
	r.Gateway, err = gateway.Start(c, gateway.Environment{Store: s, Log: slog.New(slog.NewTextHandler(r.log, nil)), Stdout: r.stdout})
	must(t, err)
	r.client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 100, DisableCompression: true}}
	r.stop = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		r.client.CloseIdleConnections()
		if err := errors.Join(r.Stop(ctx), s.Close()); err != nil {
			t.Error(err)
		}
		if log := r.log.String(); strings.Contains(log, "panicked") || t.Failed() && log != "" {
			t.Error("the gateway's log:\n", log)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) parse(yaml string, args ...any) *config.Config {
	r.t.Helper()
	text := fmt.Appendf(nil, yaml, args...)
	if !strings.HasPrefix(yaml, "listen:") {
		text = append([]byte("listen: 127.0.0.1:0\n"), text...)
	}
	c, err := config.Parse(filepath.Join(r.dir, "graft.yaml"), text)
	must(r.t, err)
	return c
}

func (r *rig) url() string { return r.scheme + "://" + r.Addresses()[0] }

func (r *rig) dial() *peer {
	r.t.Helper()
	c, err := net.Dial("tcp", r.Addresses()[0])
	must(r.t, err)
	return newPeer(r.t, c)
}

// do makes a request and returns its status and body. Headers come as names and values in turn. It can be called from
// any goroutine.
func (r *rig) do(method, target, content string, headers ...string) (int, string) {
	r.t.Helper()
	req, _ := http.NewRequest(method, r.url()+target, strings.NewReader(content))
	for i := 0; i < len(headers); i += 2 {
		req.Header[headers[i]] = append(req.Header[headers[i]], headers[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		r.t.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		r.t.Error(err)
	}
	return resp.StatusCode, string(text)
}

// get returns the body of a 200.
func (r *rig) get(target string, headers ...string) string {
	r.t.Helper()
	status, text := r.do(http.MethodGet, target, "", headers...)
	if status != http.StatusOK {
		r.t.Errorf("GET %s: status %d: %s", target, status, text)
	}
	return text
}

// fetch returns the size of a 200's body. Under the race detector, each copy of a large one that is not made counts.
func (r *rig) fetch(target string) int64 {
	r.t.Helper()
	resp, err := r.client.Get(r.url() + target)
	must(r.t, err)
	defer resp.Body.Close()
	size, err := io.Copy(io.Discard, resp.Body)
	must(r.t, err)
	equal(r.t, "status", resp.StatusCode, http.StatusOK)
	return size
}

// migration returns the first migration.
func (r *rig) migration() *migration.Migration {
	_, migrations := r.Migrations()
	return migrations[0]
}

func (r *rig) move(text string) {
	r.t.Helper()
	to, err := stage.Parse(text)
	must(r.t, err)
	must(r.t, r.migration().Move(to))
}

// settle waits until every eligible request has its outcome.
func (r *rig) settle() (e migration.Evidence) {
	r.t.Helper()
	eventually(r.t, "all comparisons end", func() bool {
		e, _ = r.migration().Period().Evidence()
		return e.Pending() == 0
	})
	return e
}

// peer is a scripted end of a connection. In its scripts, "\n" stands for CRLF and "\v" for a bare LF.
type peer struct {
	*bufio.Reader
	t    *testing.T
	conn net.Conn
}

func newPeer(t *testing.T, c net.Conn) *peer {
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(patience))
	return &peer{bufio.NewReader(c), t, c}
}

var wire = strings.NewReplacer("\n", "\r\n", "\v", "\n").Replace

func (p *peer) send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, wire(text))
	must(p.t, err)
}

func (p *peer) expect(text string) {
	p.t.Helper()
	want := []byte(wire(text))
	for i := range want {
		if c, err := p.ReadByte(); err != nil || c != want[i] {
			rest, _ := p.Peek(p.Buffered())
			p.t.Fatalf("want %.500q\n got %.500q (%v)", want, append(append(want[:i:i], c), rest...), err)
		}
	}
}

// expectEnd fails unless the other end closes without sending more.
func (p *peer) expectEnd() {
	p.t.Helper()
	if rest, err := io.ReadAll(p); len(rest) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
		p.t.Fatalf("want the end, got %.500q (%v)", rest, err)
	}
}

// response reads a whole response with a status, and returns its head and body.
func (p *peer) response(status int) (*http.Response, string) {
	p.t.Helper()
	resp, err := http.ReadResponse(p.Reader, nil)
	must(p.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != status || err != nil {
		p.t.Fatalf("want status %d, got %d %.200q (%v)", status, resp.StatusCode, text, err)
	}
	return resp, string(text)
}

// head reads up to the empty line, and returns it as a script.
func (p *peer) head() (text string) {
	p.t.Helper()
	for !strings.HasSuffix(text, "\n\n") {
		line, err := p.ReadString('\n')
		must(p.t, err)
		text += strings.TrimSuffix(line, "\r\n") + "\n"
	}
	return text
}

func (p *peer) close()      { _ = p.conn.Close() }
func (p *peer) closeWrite() { _ = p.conn.(interface{ CloseWrite() error }).CloseWrite() }

func (p *peer) reset() {
	_ = p.conn.(*net.TCPConn).SetLinger(0)
	p.close()
}

// origin is a scripted server.
type origin struct {
	t        *testing.T
	listener *net.TCPListener
}

func newOrigin(t *testing.T) *origin {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return &origin{t, l}
}

func (o *origin) String() string { return "http://" + o.listener.Addr().String() }

func (o *origin) accept() *peer {
	o.t.Helper()
	_ = o.listener.SetDeadline(time.Now().Add(patience))
	c, err := o.listener.Accept()
	must(o.t, err)
	return newPeer(o.t, c)
}

// expectNone fails if a connection is waiting. It is called once the gateway has answered, and so has done all it will.
func (o *origin) expectNone() {
	o.t.Helper()
	_ = o.listener.SetDeadline(time.Now().Add(20 * time.Millisecond))
	if c, err := o.listener.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		o.t.Fatalf("the upstream got a connection: %.500q", newPeer(o.t, c).head())
	}
}

// dead returns a server that refuses connections. Its port stays bound, so that no other test can be given it.
func dead(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprint("http://127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// says returns a server with one answer.
func says(t *testing.T, text string) string {
	return testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out until: ", what)
		}
	}
}

// together runs a function n times at once.
func together(n int, run func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { run(i) })
	}
	wg.Wait()
}

// sideBySide runs tests that wait for seconds, and do little else, in the place of one parallel test.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	t.Parallel()
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}
