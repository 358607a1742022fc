//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const nginxConf = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr error;
events { worker_connections 1024; }
http {
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path tmp; fastcgi_temp_path tmp; proxy_temp_path tmp; scgi_temp_path tmp; uwsgi_temp_path tmp;
    server {
        listen %s;
        location = /small { return 200 'Hello, world!'; }
        location = /status { stub_status; }
    }
}
`

// rig is the nginx that all turns share, and their two cores.
type rig struct {
	bin     string
	seconds int

	cores    []int
	dir, url string
	nginx    *exec.Cmd
}

// pinned prepares a command to run on one core. The kernel ends it should the benchmark die.
func pinned(ctx context.Context, core int, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "taskset", append([]string{"-c", strconv.Itoa(core)}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (r *rig) start(ctx context.Context) (err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for core := 0; len(r.cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			r.cores = append(r.cores, core)
		}
	}
	if len(r.cores) < 2 {
		return errors.New("two cores are needed: one for the generator and one for nginx")
	}
	if r.dir, err = os.MkdirTemp("", "graft-bench-"); err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r.url = "http://" + free.Addr().String()
	conf := filepath.Join(r.dir, "nginx.conf")
	if err := errors.Join(free.Close(), os.WriteFile(conf, fmt.Appendf(nil, nginxConf, free.Addr()), 0o644)); err != nil {
		return err
	}
	r.nginx = pinned(ctx, r.cores[0], "nginx", "-e", "stderr", "-p", r.dir, "-c", conf)
	r.nginx.Stderr = os.Stderr
	if err := r.nginx.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if _, err := r.served(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (r *rig) close() {
	if r.nginx != nil && r.nginx.Process != nil {
		_ = r.nginx.Process.Kill()
		_ = r.nginx.Wait()
	}
	os.RemoveAll(r.dir)
}

// served returns nginx's count of requests, which is the tenth word of its status page.
func (r *rig) served() (float64, error) {
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Get(r.url + "/status")
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if words := strings.Fields(string(page)); err == nil && len(words) > 9 {
		return strconv.ParseFloat(words[9], 64)
	}
	return 0, fmt.Errorf("nginx's status page is %q", page)
}

func (r *rig) turn(ctx context.Context, g generator) (sample, error) {
	before, err := r.served()
	if err != nil {
		return sample{}, err
	}
	cmd := pinned(ctx, r.cores[len(r.cores)-1], g.command(r)...)
	cmd.Stdin = strings.NewReader("GET " + r.url + "/small\n") // for vegeta
	out, err := cmd.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("%w:\n%s", err, out)
	}
	s, err := g.read(ctx, r, out)
	if err != nil {
		return s, fmt.Errorf("%w:\n%s", err, out)
	}
	after, err := r.served()
	s.Served, s.CPUSeconds = after-before, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return s, err
}
