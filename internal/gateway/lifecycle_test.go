package gateway_test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestReloadClosesNothing(t *testing.T) {
	l := newLine(t, "")
	tunnel := &line{rig: l.rig, client: l.dial(), origin: l.origin}
	tunnel.request(upgrade)
	tunnel.respond(switching)
	l.again()

	must(t, l.Reload(l.parse(bare+"timeouts: {idle: 2m}", l.origin)))
	l.again() // on the same two connections
	l.request(get)

	next := newOrigin(t)
	must(t, l.Reload(l.parse(bare, next)))
	l.respond(ok)
	l.serverIsClosed()
	l.origin = next
	l.again()
	tunnel.request("ping")
	tunnel.respond("pong")

	c := l.parse(bare, dead(t))
	c.Listen = []string{"127.0.0.1:1"}
	if err := l.Reload(c); err == nil || !strings.Contains(err.Error(), "`listen` has changed") {
		t.Error("a change of listen: ", err)
	}
	l.again()
}

func TestReloadUnderLoad(t *testing.T) {
	t.Parallel()
	servers := []string{says(t, "ok"), says(t, "ok")}
	r := start(t, moving+"{to: port}", servers[0], servers[1], "")
	together(9, func(i int) {
		for turn := range 100 {
			if i > 0 {
				equal(t, "answer", r.get("/"), "ok")
			} else if err := r.Reload(r.parse(moving+"{to: port}", servers[turn%2], servers[1-turn%2], "")); err != nil {
				t.Error(err)
			}
		}
	})
	equal(t, "compared", r.settle().Compared, 800)
}

func TestStopFinishesWhatIsUnderWay(t *testing.T) {
	l := newLine(t, "")
	idle := l.dial()
	l.request(get)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		l.stop()
	}()
	idle.expectEnd()
	if c, err := net.Dial("tcp", l.Addresses()[0]); err == nil {
		_ = c.Close()
		t.Error("a connection was accepted after the stop")
	}
	l.down(ok, "HTTP/1.1 200 OK\nContent-Length: 2\nConnection: close\n\nok")
	l.client.expectEnd()
	l.client.close()
	<-stopped
	l.serverIsClosed()
}

// The response began before the stop, so it could not announce the close.
func TestStopAnswersTheRequestThatFollowsALongOne(t *testing.T) {
	l := newLine(t, "")
	idle := l.dial()
	l.request(get)
	l.respond("HTTP/1.1 200 OK\nContent-Length: 2\n\no")
	go l.stop()
	idle.expectEnd()
	l.respond("k")
	time.Sleep(40 * time.Millisecond)
	l.request(post)
	l.down(ok, "HTTP/1.1 200 OK\nContent-Length: 2\nConnection: close\n\nok")
}

func TestStopCutsOffAfterItsTimeout(t *testing.T) {
	l := newLine(t, "timeouts: {stop: 100ms}")
	tunnel := &line{rig: l.rig, client: l.dial(), origin: l.origin}
	tunnel.request(upgrade)
	tunnel.respond(switching)
	l.request(get)
	l.stop()
	l.client.expectEnd()
	tunnel.client.expectEnd()
	if !strings.Contains(l.log.String(), `"connections were cut off" count=2`) {
		t.Error("the log: ", l.log.String())
	}
}

func TestAccessLogIsJSONAndFollowsRotation(t *testing.T) {
	l := newLine(t, "log: {access: access.log}")
	path := filepath.Join(l.dir, "access.log")
	l.request("GET /\"\\caf\xe9?secret HTTP/1.1\nHost: h\n\n")
	l.respond(ok)
	var text []byte
	eventually(t, "a line is written", func() bool {
		text, _ = os.ReadFile(path)
		return len(text) > 0
	})
	var got struct {
		Time                   time.Time
		Client, Path, Upstream string
		Status, Bytes          int
	}
	must(t, json.Unmarshal(text, &got))
	if got.Client != "127.0.0.1" || got.Path != `/"\caf%E9` || got.Upstream != "app" || got.Status != 200 || got.Bytes != 2 {
		t.Errorf("the line: %s", text)
	}

	must(t, os.Rename(path, path+".1"))
	must(t, l.Reload(l.parse(bare+"log: {access: access.log}", l.origin)))
	l.again()
	eventually(t, "the new file is written", func() bool {
		text, _ = os.ReadFile(path)
		return strings.Contains(string(text), `"/again"`)
	})
}

func TestBlockedAccessLogBlocksNoRequest(t *testing.T) {
	t.Parallel()
	r := start(t, bare+"log: {access: stdout}", says(t, "ok"))
	r.stdout.Lock()
	defer r.stdout.Unlock()
	long := "/" + strings.Repeat("a", 30000)
	for range 600 {
		r.get(long)
	}
	eventually(t, "the loss is logged", func() bool { return strings.Contains(r.log.String(), "access log lines were lost") })
}
