package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/storage"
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

	t.surveyShares(shares[0], t.storage[0], largest)
	t.surveyFiles(files, corpus, mutable)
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
		l.rest(func() {
			for i, group := range groups {
				t.await("a comparison at "+at[i], func() bool { return at[i] == "done" || group[0].status().Compared > 0 })
			}
		})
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

// surveyShares has a node's refusals compared, which no sound client draws. It must come before any other read.
func (t *tutorial) surveyShares(g *gateway, node *process, f *file) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: storage.Pinned(pin(node))}}
	defer client.CloseIdleConnections()
	const prefix = "/storage/v1/immutable/"
	index, absent := get(chk.ParseCap(f.cap)).Index(), prefix+strings.Repeat("a", 26)
	share := prefix + index + "/" + filepath.Base(get(filepath.Glob(filepath.Join(sharesOf(node, index), "*")))[0])
	var compared, declined int
	ask := func(count *int, want int, target, field, value string) {
		r := t.request(http.MethodGet, g.address, target)
		r.Header.Set("Authorization", "Tahoe-LAFS "+base64.StdEncoding.EncodeToString([]byte(swissnum(node))))
		r.Header.Set(field, value)
		resp := get(client.Do(r))
		must(resp.Body.Close())
		claim(resp.StatusCode == want, "%s with %s: %s got %d, want %d", target, field, value, resp.StatusCode, want)
		*count++
	}
	for _, wrong := range []string{"", "Tahoe-LAFS eA==", "Basic eA=="} {
		ask(&compared, http.StatusUnauthorized, share, "Authorization", wrong)
	}
	ask(&compared, http.StatusUnauthorized, absent+"/shares", "Authorization", "")
	ask(&compared, http.StatusOK, absent+"/shares", "Accept", "application/cbor")
	ask(&compared, http.StatusNotFound, absent+"/0", "Range", "bytes=0-")
	ask(&compared, http.StatusNotFound, prefix+index+"/200", "Range", "bytes=0-3")
	ask(&compared, http.StatusNoContent, share, "Range", "bytes=9000000000-9000000001")
	for _, part := range []string{"5-", "-5", "3-2", "0-1,3-4"} {
		ask(&compared, http.StatusRequestedRangeNotSatisfiable, share, "Range", "bytes="+part)
	}
	ask(&declined, http.StatusNotFound, prefix+index+"/x", "Authorization", "")
	ask(&declined, http.StatusBadRequest, share, "Authorization", "\xff")
	ask(&declined, http.StatusBadRequest, share, "X-Tahoe-Authorization", "x")
	ask(&declined, http.StatusRequestedRangeNotSatisfiable, share, "Range", "")
	ask(&declined, http.StatusPartialContent, share, "Range", "Bytes= 0 - 3")
	s := g.settled(func(s status) bool { return s.Eligible == compared+declined })
	claim(s.Compared == compared && s.Mismatched == 0, "the storage nodes refuse differently: %+v\n%s", s, g.run("diffs", g.name))
	t.say("The storage nodes agree on %d odd requests, with 401, 404 and 416 among the answers. Go leaves %d more to Python.", compared, declined)
}

// surveyFiles has each file compared whole, the largest too, and then the corners of the web API.
func (t *tutorial) surveyFiles(g *gateway, corpus []*file, mutable *file) {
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
