package main

import "testing"

func TestWorkersStayInShadowWhileAFlagPicks(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "flags: {datafile: f}\nupstreams: {port: 127.0.0.1:1}\nmigrations: {m: {to: port, flag: f, start: 100%}}")
	stage := r.mapStage("m")
	if !stage.at(atShadow) {
		t.Errorf("at 100%%: %x", stage)
	}
	if r.prints("move m done"); !stage.at(atDone) {
		t.Errorf("at done: %x", stage)
	}
}
