//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// cutover measures what the wrapper adds to a function of two integers, under a real gateway.
func (r *rig) cutover() error {
	fmt.Println("\n### What cutting a function over adds to a call")
	targets()
	for _, at := range []struct{ stage, function string }{{"legacy", "add"}, {"done", "add"}, {"shadow", "add"}, {"shadow", "hang"}} {
		if err := r.underGateway(at.stage, func() error {
			for _, host := range [][2]string{{"Perl", "cutover.pl"}, {"Python", "cutover.py"}} {
				if err := r.wrapper(contender{name: host[0], script: host[1], argument: at.function}, at.stage); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) underGateway(stage string, measure func() error) error {
	folder, err := os.MkdirTemp(r.folder, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "graft.yaml")
	text := "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\ndata: data\nmigrations: {sums: {start: " + stage + "}}\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	gateway := exec.CommandContext(r.ctx, r.graft, "serve", "-c", file)
	if err := gateway.Start(); err != nil {
		return err
	}
	defer func() {
		_ = gateway.Process.Signal(syscall.SIGTERM)
		_ = gateway.Wait()
	}()
	for began := time.Now(); exec.CommandContext(r.ctx, r.graft, "status", "-c", file).Run() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 10*time.Second {
			return fmt.Errorf("graft did not serve %s", file)
		}
	}
	r.environment = append(r.environment, "GRAFT_DATA="+filepath.Join(folder, "data"))
	return measure()
}

func (r *rig) wrapper(c contender, stage string) error {
	w, err := r.start(c)
	if err != nil {
		return err
	}
	defer w.stop()
	bare := map[bool]string{true: "go", false: "legacy"}[stage == "done"]
	times, err := interleave([]job{{w, "wrapped"}, {w, bare}, {w, "empty"}, {w, "loop"}}, 21)
	if err != nil {
		return err
	}
	less := func(a, b float64) float64 { return a - b }
	added := times[0].with(times[1], less)
	if stage != "shadow" {
		r.target(fmt.Sprintf("%s at %s: empty calls (it adds %s)", c.name, stage, duration(added.median())), 2, added.over(times[2].with(times[3], less)))
		return nil
	}
	// Flat out, a caller soon fills the queue, and a skipped call is cheaper. Bursts with pauses all get in.
	var bursts series
	for range 11 {
		time.Sleep(130 * time.Millisecond)
		each, err := w.run("wrapped", 900)
		if err != nil {
			return err
		}
		bursts = append(bursts, (each-times[1].median())/1e3)
	}
	what := c.name + " at shadow" + map[string]string{"hang": ", while Go hangs"}[c.argument]
	r.target(what+", flat out: µs", 3, added.with(added, func(a, _ float64) float64 { return a / 1e3 }))
	r.target(what+", in bursts of 900: µs", 3, bursts)
	return nil
}
