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
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The user meets both conditions and is inside the split, so the answer is not the variable's default.
	query, answer = "/?user=ann&country=NO&age=33", "hei"
	usualAnswer   = "hello world"

	mostGrowth = 2.0 // MiB, which is two bytes a request
	abRequests = 1_000_000
)

type server struct {
	addr, url string
	master    *exec.Cmd
	worker    string // its folder in /proc
}

// startNginx takes directives for the main and the http block, and what to return.
func startNginx(ctx context.Context, folder string, core int, inMain, inHTTP, body string) (*server, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := l.Addr().String()
	l.Close()
	if os.Geteuid() == 0 {
		inMain += "user root;" // nobody may not be able to read the project
	}
	conf := fmt.Sprintf(`%s daemon off; pid nginx.pid; error_log stderr warn; worker_processes 1; events { worker_connections 1000; }
		http {
			access_log off; client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
			keepalive_requests 1000000; %s
			server { listen %s backlog=1024; return 200 %s; }
		}`, inMain, inHTTP, addr, body)
	if err := errors.Join(os.Mkdir(folder, 0o755), os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(conf), 0o644)); err != nil {
		return nil, err
	}
	s := &server{addr: addr, url: "http://" + addr + query, master: exec.Command("taskset", "-c", strconv.Itoa(core), "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")}
	s.master.Stderr, s.master.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := s.master.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(10 * time.Second); s.check() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) || ctx.Err() != nil {
			defer s.stop()
			return nil, fmt.Errorf("nginx did not start: %w", s.check())
		}
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", s.master.Process.Pid))
	s.worker = "/proc/" + strings.TrimSpace(string(children))
	return s, nil
}

func (s *server) stop() {
	_ = s.master.Process.Signal(syscall.SIGTERM)
	_ = s.master.Wait()
}

func (s *server) check() error {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get(s.url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != answer {
		return fmt.Errorf("the answer is %q, not %q", body, answer)
	}
	return nil
}

// number returns what a pattern's group matches, or -1.
func number(text, pattern string) float64 {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		if n, err := strconv.ParseFloat(match[1], 64); err == nil {
			return n
		}
	}
	return -1
}

// cpuTime covers all of the worker's threads.
func (s *server) cpuTime() (sum time.Duration) {
	threads, _ := filepath.Glob(s.worker + "/task/*/schedstat")
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		sum += time.Duration(number(string(stat), `^(\d+)`))
	}
	return sum
}

func (s *server) residentMiB() float64 {
	status, _ := os.ReadFile(s.worker + "/status")
	return number(string(status), `VmRSS:\s+(\d+)`) / 1024
}

func twoCores() (cores []int, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		return nil, errors.Join(err, errors.New("nginx and its load need a core each"))
	}
	for i := 0; len(cores) < 2; i++ {
		if allowed.IsSet(i) {
			cores = append(cores, i)
		}
	}
	return cores, nil
}

func measureNginx(ctx context.Context) error {
	if !wanted("nginx") && !wanted("ab") {
		return nil
	}
	cores, err := twoCores()
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "graft-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	module, err1 := filepath.Abs(filepath.Join(*sdk, "c/lib/ngx_http_graft_flags_module.so"))
	file, err2 := filepath.Abs(datafile)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	started := 0
	start := func(flagged bool) (*server, error) {
		started++
		own := filepath.Join(folder, strconv.Itoa(started))
		if !flagged {
			return startNginx(ctx, own, cores[0], "", "", answer)
		}
		return startNginx(ctx, own, cores[0], fmt.Sprintf("load_module %q;", module), fmt.Sprintf(`graft_flags %q cache=off;
			graft_flags_user $arg_user; graft_flags_attribute country $arg_country; graft_flags_attribute age $arg_age;
			graft_flag $text greeting variable=text;`, file), "$text")
	}
	if wanted("nginx") {
		// The median of 31 rounds moves by 0.01 from run to run, which is too much for the figure that is judged.
		err = errors.Join(compare(ctx, start, cores[1], returningUsers, *rounds), compare(ctx, start, cores[1], newUsers, (*rounds+2)/3))
	}
	if wanted("ab") {
		flagged, failure := start(true)
		if failure != nil {
			return errors.Join(err, failure)
		}
		defer flagged.stop()
		err = errors.Join(err, endure(ctx, flagged, cores[1]))
	}
	return err
}

// endure compares the worker's peak memory in the run's last third with that in its first.
func endure(ctx context.Context, s *server, core int) error {
	var text string
	ended := make(chan error)
	go func() {
		var err error
		text, err = output(ctx, "taskset", "-c", strconv.Itoa(core), "ab", "-q", "-k", "-c", "500", "-n", strconv.Itoa(abRequests), s.url)
		ended <- err
	}()
	var memory []float64
	for running := true; running; memory = append(memory, s.residentMiB()) {
		select {
		case err := <-ended:
			if running = false; err != nil {
				return err
			}
		case <-time.After(100 * time.Millisecond):
		}
	}
	third := len(memory)/3 + 1
	early, late := slices.Max(memory[:third]), slices.Max(memory[len(memory)-third:])
	complete, failed := number(text, `Complete requests:\s+(\d+)`), number(text, `Failed requests:\s+(\d+)`)
	fmt.Printf("ab: %.0f requests on 500 connections, %.0f failed; the worker held %.1f MiB early and %.1f MiB late\n", complete, failed, early, late)
	if complete != abRequests || failed != 0 || strings.Contains(text, "Non-2xx") || slices.Min(memory) <= 0 || late-early > mostGrowth {
		return errors.New("missed: a million requests with no failure and flat memory")
	}
	return s.check()
}
