package flags_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"graft/flags"
)

const (
	flagOn  = "flags: {f: on}"
	flagOff = "flags: {f: off}"
	often   = 5 * time.Millisecond
)

func enabled(client *flags.Client) bool { return client.Decide("f", user("ann")).Enabled }

func TestFollowsAFileAndOutlivesABadOne(t *testing.T) {
	var log journal
	config := flags.Config{Datafile: write(t, t.TempDir()+"/flags.yaml", flagOff), Poll: often, Cache: t.TempDir(), Logger: log.logger()}
	client := open(t, config)
	before := client.Datafile()
	write(t, config.Datafile, flagOn)
	await(t, "the change", func() bool { return enabled(client) })
	same(t, before.Decide("f", user("ann")).Enabled, false)
	same(t, before.Digest() == client.Datafile().Digest(), false)

	for text, cause := range map[string]string{"": "is empty", "flags: {f: of}": `"of" is not`, `{"version": "4", "featureFl`: "ends too early", "gone": "no such file"} {
		if write(t, config.Datafile, text); text == "gone" {
			same(t, os.Remove(config.Datafile), nil)
		}
		await(t, cause, func() bool { return strings.Contains(fmt.Sprint(client.Status().Err), cause) })
		same(t, enabled(client), true)
		restarted := open(t, flags.Config{Datafile: config.Datafile, Cache: config.Cache})
		same(t, enabled(restarted), true)
		failsWith(t, restarted.Status().Err, cause)
		same(t, restarted.Status().Checked.IsZero(), true)
		same(t, restarted.Close(), nil)
	}
	write(t, config.Datafile, flagOff)
	await(t, "the repair", func() bool { return log.count("current again") > 0 && !enabled(client) && client.Status().Err == nil })
	same(t, log.count("no such file"), 1)
}

func TestPollsAreConditional(t *testing.T) {
	for _, validator := range []string{"ETag", "Last-Modified"} {
		t.Run(validator, func(t *testing.T) {
			var version, bodies, polls atomic.Int64
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer secret" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				v, modified := version.Load(), time.Time{}
				if validator == "ETag" {
					w.Header().Set("ETag", fmt.Sprintf(`"%d"`, v))
				} else {
					modified = time.Unix(1e9+v, 0)
				}
				http.ServeContent(countBodies{w, &bodies}, r, "", modified, strings.NewReader([]string{flagOff, "<html>", flagOn}[v]))
				polls.Add(1)
			})
			client := open(t, flags.Config{Datafile: server.URL, Token: "secret", Poll: often, Cache: "off"})
			morePolls := func() {
				from := polls.Load()
				await(t, "polls", func() bool { return polls.Load() > from+3 })
			}
			morePolls()
			same(t, bodies.Load(), 1)
			same(t, client.Status().Err, nil)
			version.Add(1)
			morePolls()
			failsWith(t, client.Status().Err, "not a datafile")
			version.Add(1)
			await(t, "the change", func() bool { return enabled(client) })
			sent := bodies.Load()
			morePolls()
			same(t, bodies.Load(), sent)
		})
	}
}

type countBodies struct {
	http.ResponseWriter
	n *atomic.Int64
}

func (c countBodies) WriteHeader(status int) {
	if status == http.StatusOK {
		c.n.Add(1)
	}
	c.ResponseWriter.WriteHeader(status)
}

func TestAHungServerHoldsNothingUp(t *testing.T) {
	var requests atomic.Int64
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			_, _ = io.WriteString(w, flagOn)
		} else {
			<-r.Context().Done()
		}
	})
	config := flags.Config{Datafile: server.URL, Poll: often, Cache: t.TempDir(), Logger: new(journal).logger()}
	client := open(t, config)
	await(t, "a poll that hangs", func() bool { return requests.Load() > 1 })
	same(t, enabled(client), true)
	same(t, client.Close(), nil)
	same(t, client.Close(), nil)
	same(t, enabled(client), true)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	restarted, err := flags.Open(ctx, config)
	same(t, err, nil)
	defer restarted.Close()
	same(t, enabled(restarted), true)
}

func TestAFailedPollIsRetriedSoon(t *testing.T) {
	config := flags.Config{Datafile: write(t, t.TempDir()+"/flags.yaml", flagOff), Poll: time.Hour, Cache: t.TempDir()}
	open(t, config)
	write(t, config.Datafile, "")
	client := open(t, config)
	write(t, config.Datafile, flagOn)
	await(t, "the retry", func() bool { return enabled(client) })
}

func TestCache(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	path := write(t, t.TempDir()+"/flags.yaml", flagOn)
	open(t, flags.Config{Datafile: path, Cache: "off"})
	entries, _ := os.ReadDir(home)
	same(t, len(entries), 0)

	var log journal
	same(t, enabled(open(t, flags.Config{Datafile: path, Cache: path + "/under-a-file", Logger: log.logger()})), true)
	same(t, log.count("could not be cached"), 1)

	open(t, flags.Config{Datafile: path})
	write(t, path, "")
	same(t, enabled(open(t, flags.Config{Datafile: path})), true)
	_, err := flags.Open(t.Context(), flags.Config{Datafile: path + ".other"})
	failsWith(t, err, "no such file")

	base, _ := os.UserCacheDir()
	copies, _ := filepath.Glob(base + "/graft/flags/*")
	same(t, len(copies), 1)
	write(t, copies[0], "flags: {")
	_, err = flags.Open(t.Context(), flags.Config{Datafile: path})
	failsWith(t, err, "the datafile is empty")
}

func TestOpenNamesTheCause(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a server that was not configured was called") })
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case "/moved":
			http.Redirect(w, r, "/zipped", http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/zipped":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			_, _ = io.WriteString(z, flagOn)
			_ = z.Close()
		case "/cut":
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, flagOn)
		case "/unchanged":
			w.WriteHeader(http.StatusNotModified)
		default:
			http.NotFound(w, r)
		}
	})
	same(t, enabled(open(t, flags.Config{Datafile: server.URL + "/moved", Cache: "off"})), true)
	secret := strings.Replace(server.URL, "//", "//me:hunter2@", 1)
	huge := write(t, t.TempDir()+"/huge", "")
	same(t, os.Truncate(huge, 64<<20+1), nil)
	for want, config := range map[string]flags.Config{
		"no datafile is named":                        {},
		"datafile: a URL must be":                     {Datafile: "ftp://me:hunter2@127.0.0.1/"},
		"events: a URL must be":                       {Datafile: forms[0], Events: "events.log"},
		"cannot be negative":                          {Datafile: forms[0], Poll: -1},
		"is a directory":                              {Datafile: "testdata"},
		"over 64 MiB":                                 {Datafile: huge},
		server.URL + "/x: the server answered 404":    {Datafile: secret + "/x?key=hunter2"},
		"which is not the server that was configured": {Datafile: secret + "/away?key=hunter2"},
		"answered 302":                                {Datafile: server.URL + "/loop"},
		"answered 304":                                {Datafile: server.URL + "/unchanged"},
		"unexpected EOF":                              {Datafile: server.URL + "/cut"},
	} {
		config.Cache = "off"
		_, err := flags.Open(t.Context(), config)
		failsWith(t, err, want)
		same(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestDecisionsAreWholeWhileTheDatafileChanges(t *testing.T) {
	var version atomic.Int64
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "flags: {f: {variables: {a: %d, b: %[1]d}}}", version.Add(1))
	})
	client := open(t, flags.Config{Datafile: server.URL, Poll: time.Millisecond, Cache: "off", Events: newSink(t).URL, Flush: often})
	var callers sync.WaitGroup
	var decisions atomic.Int64
	for range 4 {
		callers.Go(func() {
			for seen := int64(0); seen < 20; time.Sleep(50 * time.Microsecond) {
				d := client.Decide("f", user("ann"))
				if decisions.Add(1); d.Variable("a").Int() < seen || d.Variable("a").Text != d.Variable("b").Text {
					t.Errorf("after version %d came %v", seen, d)
					return
				}
				seen = d.Variable("a").Int()
			}
		})
	}
	callers.Wait()
	same(t, client.Close(), nil)
	same(t, client.Status().Sent, decisions.Load())
}
