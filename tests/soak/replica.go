//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// openFiles is graft's limit, which is low so that it can be reached.
	openFiles = 400
	// diskSize is that of the filesystem with a replica's data folder and logs.
	diskSize = "64m"
)

// replica is a gateway with a folder and a disk of its own, and a host whose functions it cuts over.
type replica struct {
	process
	host process
	// These are for the template of its file.
	Plain, TLS, Admin, Host, Generation int

	upgrades int
}

func newReplica(name string) (*replica, error) {
	port := ports[name]
	r := &replica{Plain: port, TLS: port + 1, Admin: port + 2, Host: ports[name+"-host"]}
	r.process = process{name: name, env: []string{"JWT_SECRET=" + secret}, args: []string{
		"sh", "-c", fmt.Sprintf("ulimit -n %d && exec %s/graft serve -c %[2]s/graft.yaml", openFiles, name),
	}}
	r.host = process{name: name + "-host", args: []string{"python3", "testdata/host.py", strconv.Itoa(r.Host)}, env: []string{
		"PYTHONPATH=binding/python", "GRAFT_MODE=sidecar", "GRAFT_DATA=" + r.path("disk/data"),
	}}
	if err := os.MkdirAll(r.path("disk"), 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("tmpfs", r.path("disk"), "tmpfs", 0, "size="+diskSize); err != nil {
		return nil, fmt.Errorf("mounting a disk: %w", err)
	}
	return r, errors.Join(r.install(binaries[0]), r.configure())
}

func (r *replica) path(name string) string {
	path, _ := filepath.Abs(filepath.Join(r.name, name))
	return path
}

// install points the link by which the replica is started at a binary.
func (r *replica) install(binary string) error {
	_ = os.Remove(r.path("graft"))
	return os.Symlink(filepath.Join("..", binary), r.path("graft"))
}

func (r *replica) configure() error {
	file, err := template.New("graft.yaml").Funcs(template.FuncMap{"port": func(name string) int { return ports[name] }}).ParseFS(testdata, "testdata/graft.yaml")
	if err != nil {
		return err
	}
	var text bytes.Buffer
	err = file.Execute(&text, struct {
		*replica
		Idle       time.Duration
		Migrations any
	}{r, time.Second + time.Duration(r.Generation%2)*time.Second, migrations})
	return errors.Join(err, os.WriteFile(r.path("graft.yaml"), text.Bytes(), 0o600))
}

// start returns once the replica serves.
func (r *replica) start() error {
	_, err := r.awaitLine(r.process.start, "msg=serving")
	return err
}

// awaitLine does something, and returns the first line with one of some texts that the log gains.
func (r *replica) awaitLine(do func() error, texts ...string) (found string, err error) {
	known := len(r.log())
	if err := do(); err != nil {
		return "", err
	}
	find := func() error {
		for line := range strings.Lines(string(r.log()[known:])) {
			for _, text := range texts {
				if strings.Contains(line, text) && strings.HasSuffix(line, "\n") {
					found = strings.TrimSpace(line)
					return nil
				}
			}
		}
		return fmt.Errorf("%s has logged none of %q", r.name, texts)
	}
	if err = r.await(find); err != nil && find() == nil { // it may have been its last word
		err = nil
	}
	return found, err
}

// command runs graft, as a person would.
func (r *replica) command(args ...string) (output string, err error) {
	text, err := exec.Command(r.path("graft"), append(args, "-c", r.path("graft.yaml"))...).CombinedOutput()
	if output = strings.TrimSpace(string(text)); err != nil {
		err = fmt.Errorf("graft %s on %s: %w: %s", strings.Join(args, " "), r.name, err, output)
	}
	return output, err
}

var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// get returns the body of a 200 from a port, with the admin token.
func (r *replica) get(port int, path string) ([]byte, error) {
	token, err := os.ReadFile(r.path("disk/data/admin.token"))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodGet, "http://"+loopback(port)+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	response, err := oneShot.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s on %s: %s: %s", path, r.name, response.Status, body)
	}
	return body, err
}

type status struct {
	StoreError string `json:"store_error"`
	Migrations []migrationStatus
}

type migrationStatus struct {
	state
	Name, Reason                   string
	Eligible, Compared, Mismatched int
	Skipped                        map[string]int
}

func (r *replica) status() (s status, err error) {
	body, err := r.get(r.Admin, "/api/migrations")
	if err == nil {
		err = json.Unmarshal(body, &s)
	}
	if err == nil && len(s.Migrations) != len(migrations) {
		err = fmt.Errorf("the status of %s is %s", r.name, body)
	}
	return s, err
}

// metrics returns those that have no labels.
func (r *replica) metrics() (map[string]float64, error) {
	body, err := r.get(r.Admin, "/metrics")
	values := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			values[name] = value
		}
	}
	return values, err
}
