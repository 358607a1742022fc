package gateway_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (r *rig) awaitExpiry(uri string) {
	r.t.Helper()
	eventually(r.t, uri+" expires", func() bool { return r.listed(uri) == nil })
	r.expectRouted(uri, unknownRoute)
}

func TestExpiry(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"pruning": pruning, "NATS killed": pruningWaitsForKilledNATS, "NATS hung": pruningWaitsForHungNATS, "restart": restartFromSnapshot,
	})
}

func pruning(t *testing.T) {
	bus := newNATS(t)
	r, app := bus.router("stale_threshold: 4s", ""), says(t, "app")
	bus.register(app, "silent.test", `"stale_threshold_in_seconds":3600`)
	bus.register(app, "brief.test", `"stale_threshold_in_seconds":1`)
	bus.register(app, "kept.test")
	r.awaitExpiry("brief.test")
	r.expectRouted("silent.test", "app")
	eventually(t, "the silent route expires", func() bool {
		r.expectRouted("kept.test", "app")
		bus.register(app, "kept.test")
		return r.listed("silent.test") == nil
	})
}

func pruningWaitsForKilledNATS(t *testing.T) {
	bus := newNATS(t)
	pruningWaits(t, bus, bus.down, bus.up)
}

func pruningWaitsForHungNATS(t *testing.T) {
	bus := newNATS(t)
	signal := func(s syscall.Signal) func() { return func() { must(t, bus.cmd.Process.Signal(s)) } }
	pruningWaits(t, bus, signal(syscall.SIGSTOP), signal(syscall.SIGCONT))
}

func pruningWaits(t *testing.T, bus *natsServer, beginOutage, endOutage func()) {
	r := bus.router("stale_threshold: 2s", "")
	bus.register(says(t, "app"), "app.test")
	beginOutage()
	time.Sleep(5 * time.Second)
	r.expectRouted("app.test", "app")
	ended := time.Now()
	endOutage()
	r.awaitExpiry("app.test")
	equal(t, "it had its whole threshold again", time.Since(ended) >= 2*time.Second, true)
	bus.register(says(t, "new"), "app.test")
	r.expectRouted("app.test", "new")
}

// The second gateway starts from what the first had written while it ran, as after a kill.
func restartFromSnapshot(t *testing.T) {
	bus, data, crashed := newNATS(t), t.TempDir(), t.TempDir()
	r, app := bus.router("", "data: %s", data), says(t, "app")
	registered := time.Now()
	bus.register(app, "brief.test", `"stale_threshold_in_seconds":6`)
	bus.register(app, "app.test/admin", `"route_service_url":"https://guard.test"`)
	bus.register(app, "app.test")
	eventually(t, "the snapshot has the routes", func() bool {
		text, _ := os.ReadFile(filepath.Join(data, "routes.snapshot"))
		must(t, os.WriteFile(filepath.Join(crashed, "routes.snapshot"), text, 0o600))
		return strings.Count(string(text), "app.test") == 2
	})
	r.stop()
	time.Sleep(time.Until(registered.Add(3 * time.Second)))

	restarted := time.Now()
	r = start(t, "nats: {servers: %s}\ndata: %s", bus, crashed)
	r.expectRouted("brief.test", "app")
	r.expectRouted("app.test/admin", "502 route_service_unsupported")
	r.awaitExpiry("brief.test")
	equal(t, "it expired by its registration's time", time.Since(registered) > 5*time.Second && time.Since(restarted) < 6*time.Second, true)
	r.stop()

	bus.down()
	r = start(t, "nats: {servers: %s}\ndata: %s", bus, crashed)
	r.expectRouted("app.test", "app")
	r.awaitLog("NATS is out of reach")
	bus.up()
	bus.sync()
	bus.register(app, "new.test")
	r.expectRouted("new.test", "app")
}

func TestRetiredProcessLeavesTheSnapshot(t *testing.T) {
	t.Parallel()
	bus, data := newNATS(t), t.TempDir()
	r := bus.router("", "data: %s", data)
	r.LeaveRoutes()
	bus.register(says(t, "app"), "app.test")
	r.stop()
	_, err := os.Stat(filepath.Join(data, "routes.snapshot"))
	equal(t, "there is no snapshot", os.IsNotExist(err), true)
}

func TestSuccessorMissesNoMessage(t *testing.T) {
	t.Parallel()
	bus, data, app := newNATS(t), t.TempDir(), says(t, "app")
	old := bus.router("", "data: %s", data)
	bus.register(app, "gone.test kept.test")
	old.SaveRoutes()
	bus.register(app, "new.test")
	bus.publish("router.unregister", registration(app, "gone.test"))
	r := start(t, "nats: {servers: %s}\ndata: %s", bus, data)
	for uri, want := range map[string]string{"new.test": "app", "kept.test": "app", "gone.test": unknownRoute} {
		r.expectRouted(uri, want)
	}
	_, err := os.Stat(filepath.Join(data, "routes.snapshot.handover"))
	equal(t, "the marker is gone", os.IsNotExist(err), true)
}
