package forktest

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

// tally is who has answered so far.
type tally struct {
	sync.Mutex
	workers, masters, gos map[int]bool
}

func (s *tally) count() (workers, masters int) {
	s.Lock()
	defer s.Unlock()
	return len(s.workers), len(s.masters)
}

func (s *tally) ask(address string, value int, mode string) error {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://%s/?%d", address, value))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var got, worker, master, pid int
	if _, err := fmt.Sscan(string(body), &got, &worker, &master, &pid); err != nil || got != value || mode == sidecar && pid == worker {
		return fmt.Errorf("%d was answered with %s %q", value, response.Status, body)
	}
	s.Lock()
	defer s.Unlock()
	s.workers[worker], s.masters[master], s.gos[pid] = true, true, true
	return nil
}

func TestPreforkServersRecycleAndRestartUnderLoad(t *testing.T) {
	const restarts = 2
	each(t, []string{"perl", "python"}, bothModes, func(r *rig) {
		address := testrig.FreeAddr(r)
		command := exec.Command("gunicorn", "--preload", "--bind", address, "--chdir", "testdata/hosts", "--timeout", "600",
			"--workers", "3", "--max-requests", "10", "preloaded:app")
		if r.language == "perl" {
			command = exec.Command("start_server", "--port", address, "--",
				"plackup", "-s", "Starlet", "-E", "deployment", "--max-workers", "3", "--max-reqs-per-child", "10", "testdata/hosts/app.psgi")
		}
		r.run(command)
		seen := &tally{workers: map[int]bool{}, masters: map[int]bool{}, gos: map[int]bool{}}
		testrig.Await(r, "the server", func() bool { return seen.ask(address, 1, r.mode) == nil })

		var load sync.WaitGroup
		stop := make(chan struct{})
		finish := sync.OnceFunc(func() { close(stop); load.Wait() })
		defer finish()
		for range 4 {
			load.Go(func() {
				for value := 1; !r.Failed(); value++ {
					select {
					case <-stop:
						return
					default:
					}
					if err := seen.ask(address, value, r.mode); err != nil {
						r.Error(err)
					}
				}
			})
		}
		// Server::Starter replaces the master, and gunicorn only the workers.
		masters := 1
		for round := 0; ; round++ {
			before, _ := seen.count()
			testrig.Await(r, "new workers", func() bool {
				workers, now := seen.count()
				return r.Failed() || workers >= before+15 && now == masters
			})
			if round == restarts {
				break
			}
			must(r, command.Process.Signal(syscall.SIGHUP))
			if r.language == "perl" {
				masters++
				testrig.Await(r, "the old master's end", func() bool { return strings.Count(r.output.String(), "old worker") > 2*round+1 })
			}
		}
		finish()
		if r.mode == sidecar {
			equal(r, "sidecars", len(seen.gos), masters)
		} else {
			// On a starved machine gunicorn's thread may outlast a fork, and that worker has a private sidecar.
			own := 0
			for pid := range seen.gos {
				if seen.workers[pid] {
					own++
				}
			}
			r.Log(own, "workers ran Go themselves")
			equal(r, "each worker has its own Go", len(seen.gos), len(seen.workers))
			equal(r, "most run it themselves", own > len(seen.workers)/2, true)
		}
		must(r, command.Process.Signal(syscall.SIGTERM))
		r.awaitEnd(command.Process.Pid)
		for pid := range seen.gos {
			r.awaitEnd(pid)
		}
		r.Log(len(seen.workers), "workers answered")
	})
}
