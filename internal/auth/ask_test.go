package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAsk(t *testing.T) {
	var asked atomic.Int32
	var loggedOut atomic.Bool
	legacy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		switch cookie := r.Header.Get("Cookie"); {
		case cookie == "sid=ann" && !loggedOut.Load():
			fmt.Fprint(w, `{"user": {"id": 17}}`)
		case cookie == "sid=guest":
			fmt.Fprint(w, `{"user": null}`)
		case cookie == "sid=null":
			fmt.Fprintln(w, `null`)
		case strings.HasPrefix(cookie, "sid=id:"):
			fmt.Fprintf(w, `{"user": {"id": %s}}`, cookie[len("sid=id:"):])
		case cookie == "sid=page":
			fmt.Fprint(w, `<html>`)
		case cookie == "sid=crash":
			http.Error(w, `{"user": {"id": 17}}`, http.StatusInternalServerError)
		default:
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	}))
	defer legacy.Close()
	r := start(t, t.TempDir(), nil, Settings{
		From: []Place{{Cookie: true, Name: "sid"}}, Ask: &Ask{URL: legacy.URL, Subject: "user.id", Cache: time.Hour, Timeout: time.Minute},
	})
	status := func(session string) int {
		id, refusal := r.Authenticate(request("Cookie: other=1; sid="+session), nil)
		if refusal != nil {
			return refusal.Status
		} else if id.Claim("user.id") != "17" {
			t.Error(id.claims)
		}
		return 200
	}
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { status("ann") })
	}
	group.Wait()
	before := asked.Load()
	if status("ann") != 200 || asked.Load() != before || before != 1 {
		t.Errorf("one session was asked about %d times", asked.Load())
	}
	if r.pass(time.Hour); status("ann") != 200 || asked.Load() != before+1 {
		t.Error("the answer outlived its time")
	}
	for session, want := range map[string]int{
		"guest": 401, "stranger": 401, "": 401, "page": 503, "crash": 503,
		"null": 401, "id:0": 401, `id:"0"`: 401, `id:""`: 401, "id:false": 401, "id:[]": 401, "id:{}": 401,
	} {
		if got := status(session); got != want {
			t.Errorf("session %q: %d", session, got)
		}
	}
	id, _ := r.Authenticate(request("Cookie: sid=ann"), nil)
	if r.Revoke(id) != nil || status("ann") != 200 {
		t.Error("the session ended before the legacy service had the logout")
	}
	if loggedOut.Store(true); status("ann") != 401 {
		t.Error("the cache outlived the logout")
	}
}
