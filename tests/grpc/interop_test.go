// Package grpc_test passes gRPC's own interop client and server through graft. It is a module of its own, so that graft does
// not depend on gRPC.
package grpc_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// cases are all of the client's but those that need a cloud's credentials, and pick_first_unary: it needs a server id,
// which Go's interop server never sends.
var cases = strings.Fields(`empty_unary large_unary client_streaming server_streaming ping_pong empty_stream
	timeout_on_sleeping_server cancel_after_begin cancel_after_first_response status_code_and_message special_status_message
	custom_metadata unimplemented_method unimplemented_service rpc_soak channel_soak orca_per_rpc orca_oob`)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// build returns a folder with graft, client and server. The server has no option for its address, so it is built from a copy
// that listens on loopback alone.
func build(t *testing.T) string {
	dir := t.TempDir()
	run(t, "../..", "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-w", "-o", dir, "./cmd/graft")
	run(t, ".", "cp", "go.mod", "go.sum", dir)
	run(t, dir, "go", "mod", "vendor")
	source := filepath.Join(dir, "vendor/google.golang.org/grpc/interop/server/server.go")
	text, err := os.ReadFile(source)
	must(t, err)
	must(t, os.WriteFile(source, bytes.Replace(text, []byte(`":"+p`), []byte(`"127.0.0.1:"+p`), 1), 0o600))
	run(t, dir, "go", "build", "-trimpath", "-ldflags=-w", "-o", ".", "google.golang.org/grpc/interop/client", "google.golang.org/grpc/interop/server")
	return dir
}

// serve starts a server, and returns the port that its log names.
func serve(t *testing.T, dir, pattern string, command ...string) string {
	cmd := exec.Command(filepath.Join(dir, command[0]), command[1:]...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "GRPC_GO_LOG_SEVERITY_LEVEL=info")
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var before string
	for lines := bufio.NewScanner(log); lines.Scan(); before += lines.Text() + "\n" {
		if found := regexp.MustCompile(pattern + `127\.0\.0\.1:(\d+)`).FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return found[1]
		}
	}
	t.Fatalf("%s did not listen on loopback:\n%s", command[0], before)
	return ""
}

func TestInterop(t *testing.T) {
	dir := build(t)
	data := filepath.Join(run(t, ".", "go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/grpc"), "testdata")
	ca, cert, key := filepath.Join(data, "ca.pem"), filepath.Join(data, "server1.pem"), filepath.Join(data, "server1.key")
	const name = "foo.test.google.fr" // on that certificate
	for _, c := range []struct {
		name, listen, upstream string
		server, client         []string
	}{
		{name: "h2c", upstream: "servers: http://127.0.0.1:%s"},
		{
			name: "TLS", listen: fmt.Sprintf(", tls: {cert: %q, key: %q}", cert, key),
			upstream: fmt.Sprintf("servers: https://127.0.0.1:%%s, tls: {ca: %q, server_name: %s}", ca, name),
			server:   []string{"-use_tls", "-tls_cert_file", cert, "-tls_key_file", key},
			client:   []string{"-use_tls", "-use_test_ca", "-ca_file", ca, "-server_host_override", name},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			port := serve(t, dir, "listening on ", append([]string{"server", "-port", "0"}, c.server...)...)
			file := filepath.Join(t.TempDir(), "graft.yaml")
			must(t, os.WriteFile(file, fmt.Appendf(nil,
				"listen: {address: 127.0.0.1:0%s}\nadmin: 127.0.0.1:0\nupstreams: {app: {protocol: http2, %s}}\nroutes: [{to: app}]",
				c.listen, fmt.Sprintf(c.upstream, port)), 0o600))
			port = serve(t, dir, "listen=", "graft", "serve", "-c", file)
			for _, testCase := range cases {
				t.Run(testCase, func(t *testing.T) {
					command := []string{"./client", "-server_host", "127.0.0.1", "-server_port", port, "-test_case", testCase}
					if strings.HasPrefix(testCase, "orca") {
						command = append(command, "-service_config_json", `{"loadBalancingConfig": [{"test_backend_metrics_load_balancer": {}}]}`)
					}
					run(t, dir, append(command, c.client...)...)
				})
			}
		})
	}
}
