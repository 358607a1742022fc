package main

import (
	"fmt"
	"os"
	"testing"

	"graft/internal/testrig"
)

func TestDashboardTellsOfTheFlag(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "flags: {datafile: f.yaml, poll: 20ms}\nupstreams: {app: 127.0.0.1:1}\nmigrations: {m: {to: app, flag: <b>, start: 100%}}")
	b := testrig.NewBrowser(t)
	shows := func(text string) {
		t.Helper()
		b.Await(fmt.Sprintf("document.body.textContent.includes(%q)", text))
	}
	b.Open(r.await(`dashboard link=(\S+)`)[1])
	shows("The flag <b> picks nobody: there is no datafile")
	shows("datafile is not current: f.yaml: no such file")
	must(t, os.WriteFile(r.path("f.yaml"), []byte("flags: {<b>: on}"), 0o600))
	shows("Go answers only those for whom the flag <b> is on")
}
