package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// move is step 2. Users reach either client through one gateway, and both clients reach each storage node through another.
func (t *tutorial) move() {
	shares, fronts := t.frontStorage("graft-", "shadow", t.startGoStorage())
	python := t.startClient("client-behind-graft", fronts)
	files := t.frontClient("graft-", "shadow", python, t.startGoClient("client-behind-graft", fronts))
	corpus := t.corpus()
	largest := corpus[len(corpus)-1]
	mutable := newFile(2000)
	mutable.cap = t.upload(t.connected(t.client), "?format=SDMF", mutable)
	t.connected(python)

	t.survey(files, corpus, mutable)
	l := t.startLoad(files.address, corpus, mutable)
	defer l.stop()
	t.say("%d users now keep reading whole files and ranges, and check every byte.\n", users)
	t.say("  %-8s%-8s%-26s%-26s", "FILES", "SHARES", "FILES: BY GO, COMPARED", "SHARES: BY GO, COMPARED")
	at := [2]string{"shadow", "shadow"}
	for _, next := range [][2]string{at, {"50%", "shadow"}, {"100%", "shadow"}, {"100%", "50%"}, {"done", "100%"}, {"done", "done"}} {
		groups := [2][]*gateway{{files}, shares}
		for i, group := range groups {
			for _, g := range group {
				if next[i] != at[i] {
					g.run("move", g.name, next[i])
				}
			}
		}
		// The Go client reads the largest file from Python's nodes, and in the end from Go's.
		if at = next; at == [2]string{"100%", "shadow"} || at[1] == "done" {
			must(t.read(files.address, largest))
		}
		l.await(t.requests)
		for i, group := range groups {
			t.await("a comparison at "+at[i], func() bool { return at[i] == "done" || group[0].status().Compared > 0 })
		}
		t.say("  %-8s%-8s%-26s%-26s", at[0], at[1], tally(groups[0], at[0]), tally(groups[1], at[1]))
	}

	fresh := newFile(t.segmentSize() + 5)
	fresh.cap = t.upload(files.address, "", fresh)
	must(t.read(files.address, fresh))
	must(t.read(python.address, fresh))
	must(t.read(files.address, mutable))
	sent := l.stop()
	must(l.failure())
	mismatched := 0
	all := append([]*gateway{files}, shares...)
	for _, g := range all {
		if n := g.mismatches(); n > 0 {
			mismatched += n
			g.show("diffs", g.name)
		}
	}
	t.Mismatched = &mismatched
	t.say("\n%d requests from shadow to done: none failed, and %d mismatched. Uploads and mutable files still work, in Python.", sent, mismatched)
	claim(mismatched == 0, "the two sides differ")
	files.show("routes")
	t.searchForSecrets(files, all, slices.Concat(corpus, []*file{mutable, fresh}))
}

// survey has each file compared whole, the largest too, and then the corners of the web API.
func (t *tutorial) survey(g *gateway, corpus []*file, mutable *file) {
	for _, f := range corpus {
		must(t.read(g.address, f))
	}
	s := g.settled(func(s status) bool { return s.Eligible == len(corpus) })
	claim(s.Compared == len(corpus), "not every file was compared: %v", s.Skipped)

	f := corpus[4]
	ask := func(want int, method, target string, field ...string) {
		r := t.request(method, g.address, target)
		if field != nil {
			r.Header.Set(field[0], field[1])
		}
		status, _ := t.fetch(r)
		claim(status == want, "%s with %v got %d, want %d", method, field, status, want)
	}
	target := "/uri/" + f.cap
	ask(http.StatusOK, http.MethodHead, target)
	ask(http.StatusPartialContent, http.MethodHead, target, "Range", "bytes=1-2")
	ask(http.StatusOK, http.MethodGet, "/uri/"+url.QueryEscape(f.cap))
	ask(http.StatusNotModified, http.MethodGet, target, "If-None-Match", "*")
	for _, part := range []string{"999-", "-5", "-5000", "990-2000", "0-1,5-6"} {
		ask(http.StatusPartialContent, http.MethodGet, target, "Range", "bytes="+part)
	}
	ask(http.StatusRequestedRangeNotSatisfiable, http.MethodGet, target, "Range", "bytes=1000-1001")
	ask(http.StatusGone, http.MethodGet, "/uri/URI:CHK:"+strings.Repeat("a", 26)+f.cap[34:])
	ask(http.StatusOK, http.MethodGet, target+"?t=json")
	must(t.read(g.address, mutable))
	g.settled()
	g.show("status", "files")
}

// tally checks that some gateways are at a stage with nothing gone wrong, and says what they have done there.
func tally(gateways []*gateway, stage string) string {
	var byGo, answered, compared int
	for _, g := range gateways {
		s := g.status()
		claim(s.Stage == stage && !s.Held, "%s is at %s, not %s: %s", g.name, s.Stage, stage, s.Reason)
		// Legacy would hide Go's failures from the users.
		failed := slices.ContainsFunc(slices.Collect(maps.Keys(s.Skipped)), func(reason string) bool { return strings.HasPrefix(reason, "go_") })
		claim(s.Fallbacks == 0 && !failed, "Go failed on %s: %d fallbacks, and skipped %v", g.name, s.Fallbacks, s.Skipped)
		byGo, answered, compared = byGo+s.Answered["go"], answered+s.Answered["go"]+s.Answered["legacy"], compared+s.Compared
	}
	claim(byGo > 0 || stage == "shadow" || stage == "50%", "Go answered nothing at %s", stage)
	return fmt.Sprintf("%d of %d, %d", byGo, answered, compared)
}
