package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// function is step 1.
func (t *tutorial) function() {
	g := t.startGateway("graft-erasure", "erasure.yaml", "erasure", nil)
	// Both ports are bound at once, since each takes seconds.
	var binding sync.WaitGroup
	var failures [2]error
	for i, port := range [][2]string{{"client-first-try", "-tags=firsttry"}, {"client-mended", ""}} {
		bind := t.command(t.source, t.graft, "bind", "./erasure", "--lang", "python", "-o", t.path(port[0], "binding"))
		bind.Env = append(bind.Environ(), "PYTHON="+t.python, "GOFLAGS="+os.Getenv("GOFLAGS")+" "+port[1])
		binding.Go(func() {
			if out, err := bind.CombinedOutput(); err != nil {
				failures[i] = fmt.Errorf("%s: %w\n%s", bind, err, out)
			}
		})
	}
	binding.Wait()
	must(errors.Join(failures[:]...))
	launch := func(name string) *process {
		return t.startClient(name, t.storage, "GRAFT_DATA="+filepath.Join(g.Dir, "graft-data"), "PYTHONPATH="+t.path(name, "binding", "python"))
	}
	// stored uploads a new file, and checks that Tahoe without graft makes the same capability of it. That holds the root
	// of the tree over all ten shares, so they are the same too.
	stored := func(client *process, size int64) *file {
		f := newFile(size)
		f.cap = t.upload(t.connected(client), "", f)
		claim(f.cap == t.upload(t.connected(t.client), "", f), "zfec gives a file of %d bytes another capability", size)
		return f
	}

	t.say("A client runs with the port in shadow. The port has the library's default matrix.")
	client := launch("client-first-try")
	stored(client, 1000)
	s := g.settled(func(s status) bool { return s.Compared > 0 })
	g.show("diffs", "erasure")
	claim(s.Mismatched == s.Compared && s.Stage == "shadow", "the default matrix went unnoticed: %+v", s)
	t.say("The parity differs. zfec's was stored, and the capability is the one that Tahoe gives without graft.")
	t.stop(client)

	t.say("\nThe port gets zfec's matrix, and the client is restarted.")
	client = launch("client-mended")
	address := t.connected(client)
	g.show("replay", "erasure")
	g.run("diffs", "erasure", "--clear")
	for files := 0; s.Stage == "shadow"; s = g.status() {
		files++
		claim(files <= 100, "the guard does not promote:\n%s", g.run("status", "erasure"))
		f := newFile(15*t.segmentSize() + int64(files))
		f.cap = t.upload(address, "", f)
		t.withShares(f, []int{files % 8, files%8 + 1, 9}, func() { must(t.read(address, f)) })
	}
	claim(s.Stage == "100%" && g.mismatches() == 0, "the mended port is at %s:\n%s", s.Stage, g.run("diffs", "erasure"))
	g.show("history", "erasure")

	g.show("move", "erasure", "done")
	for _, size := range []int64{56, 2*t.segmentSize() + 1} {
		f := stored(client, size)
		t.withShares(f, []int{7, 8, 9}, func() {
			must(t.read(t.client.address, f))
			must(t.read(address, f))
		})
	}
	t.say("Go alone now codes. Its capabilities are zfec's, and both decode its parity.\n")

	timing := t.command(t.dir, t.python, filepath.Join(t.source, "time_zfec.py"), strconv.Itoa(5*t.repeats))
	timing.Env = append(timing.Environ(), "PYTHONPATH="+t.path("client-mended", "binding", "python"))
	t.say("%s", t.output(timing))
}
