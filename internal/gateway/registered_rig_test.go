package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"graft/internal/registry"
)

// natsServer is a real nats-server, and a sender on it.
type natsServer struct {
	t       *testing.T
	port    string
	flags   []string
	options []nats.Option
	cmd     *exec.Cmd
	conn    *nats.Conn
}

func newNATS(t *testing.T) *natsServer { return newGuardedNATS(t, nil) }

func newGuardedNATS(t *testing.T, flags []string, options ...nats.Option) *natsServer {
	s := &natsServer{t: t, port: "-1", flags: flags, options: append(options, nats.NoReconnect())}
	s.up()
	t.Cleanup(s.down)
	return s
}

func (s *natsServer) String() string { return "nats://127.0.0.1:" + s.port }

// up starts the server, on the port that it had before.
func (s *natsServer) up() {
	s.t.Helper()
	dir := s.t.TempDir()
	s.cmd = exec.Command("nats-server", append([]string{"-a", "127.0.0.1", "-p", s.port, "--ports_file_dir", dir}, s.flags...)...)
	must(s.t, s.cmd.Start())
	var ports struct{ NATS []string }
	eventually(s.t, "nats-server listens", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("nats-server_%d.ports", s.cmd.Process.Pid)))
		return json.Unmarshal(text, &ports) == nil
	})
	s.port = ports.NATS[0][strings.LastIndexByte(ports.NATS[0], ':')+1:]
	var err error
	s.conn, err = nats.Connect(s.String(), s.options...)
	must(s.t, err)
}

func (s *natsServer) down() {
	_, _ = s.cmd.Process.Kill(), s.cmd.Wait()
	s.conn.Close()
}

// router starts a gateway on the server, with more keys for `nats` and more of the file, and waits until it listens.
func (s *natsServer) router(keys, rest string, args ...any) *rig {
	s.t.Helper()
	r := start(s.t, "nats: {servers: '"+s.String()+"', "+keys+"}\n"+rest, args...)
	s.sync()
	return r
}

// sync returns the gateway's greeting, once it has handled all that was sent before.
func (s *natsServer) sync() (greeting []byte) {
	s.t.Helper()
	eventually(s.t, "the gateway answers a greeting", func() bool {
		reply, err := s.conn.Request("router.greet", nil, patience)
		if err == nil {
			greeting = reply.Data
		}
		return err == nil
	})
	return greeting
}

func (s *natsServer) publish(subject, payload string) {
	s.t.Helper()
	must(s.t, s.conn.Publish(subject, []byte(payload)))
	s.sync()
}

// register announces a server under URIs that spaces part, with more JSON members. An https server gets a tls_port.
func (s *natsServer) register(server, uris string, more ...string) {
	s.t.Helper()
	s.publish("router.register", registration(server, uris, more...))
}

func registration(server, uris string, more ...string) string {
	u, _ := url.Parse(server)
	port := map[string]string{"http": "port", "https": "tls_port"}[u.Scheme]
	members := fmt.Sprintf(`"host":%q,%q:%s,"uris":["%s"]`, u.Hostname(), port, u.Port(), strings.ReplaceAll(uris, " ", `","`))
	return "{" + strings.Join(append(more, members), ",") + "}"
}

// visit gets HOST/PATH. Headers come as names and values in turn.
func (r *rig) visit(uri string, headers ...string) (*http.Response, string) {
	r.t.Helper()
	host, path, _ := strings.Cut(uri, "/")
	req, err := http.NewRequest(http.MethodGet, r.url()+"/"+path, nil)
	must(r.t, err)
	req.Host = host
	for i := 0; i < len(headers); i += 2 {
		req.Header[headers[i]] = append(req.Header[headers[i]], headers[i+1])
	}
	resp, err := r.client.Do(req)
	must(r.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(r.t, err)
	return resp, string(text)
}

// routed returns the body of a 200, or else the status and the router's error.
func (r *rig) routed(uri string, headers ...string) string {
	r.t.Helper()
	resp, text := r.visit(uri, headers...)
	if resp.StatusCode != http.StatusOK {
		return fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("X-Cf-Routererror"))
	}
	return text
}

func (r *rig) expectRouted(uri, want string, headers ...string) {
	r.t.Helper()
	equal(r.t, fmt.Sprint(uri, headers), r.routed(uri, headers...), want)
}

func (r *rig) listed(key string) []registry.Listed {
	for uri, endpoints := range r.RegisteredRoutes() {
		if uri == key {
			return endpoints
		}
	}
	return nil
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "the log has "+text, func() bool { return strings.Contains(r.log.String(), text) })
}

const (
	unknownRoute = "404 unknown_route"
	appGUID      = "0a1b2c3d-0000-4000-8000-00000000000a"
	processGUID  = "0a1b2c3d-0000-4000-8000-00000000000b"
)

// appInstance returns the members by which a platform describes an instance, whose id is i0, i1 and so on.
func appInstance(index int) string {
	return fmt.Sprintf(`"app":%q,"private_instance_index":%d,"private_instance_id":"i%[2]d","tags":{"process_id":%q}`,
		appGUID, index, processGUID)
}
