package registry

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"graft/internal/upstream"
)

const (
	manyRoutes = 100_000
	perSecond  = 5000
	// senderEnv makes the test binary a sender to that server, whose CPU then is not the registry's.
	senderEnv = "GRAFT_TEST_SENDER"
)

func TestMain(m *testing.M) {
	if server := os.Getenv(senderEnv); server != "" {
		send(server, os.Args[1] == "paced")
		return
	}
	os.Exit(m.Run())
}

// platformMessage is as large as those of a platform's applications, with all their tags.
func platformMessage(i int) []byte {
	return fmt.Appendf(nil, `{"host":"10.0.%d.%d","port":%d,"uris":["app-%[4]d.apps.example.com"],"app":"%[5]s",`+
		`"private_instance_id":"%.28[5]s","private_instance_index":"0","availability_zone":"z1","tags":{"component":"route-emitter",`+
		`"app_id":"%[5]s","app_name":"app-%[4]d","instance_id":"0","organization_id":"%[5]s","organization_name":"shop",`+
		`"process_id":"%[5]s","process_instance_id":"%.28[5]s","process_type":"web","source_id":"%[5]s","space_id":"%[5]s",`+
		`"space_name":"production"}}`, i>>8&255, i&255, 61000+i>>16, i, fmt.Sprintf("%08x-0000-4000-8000-000000000000", i))
}

func send(server string, paced bool) {
	conn, err := nats.Connect(server)
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	for i, start := 0, time.Now(); i < manyRoutes; i++ {
		if paced {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
		}
		_ = conn.Publish("router.register", platformMessage(i))
	}
	_ = conn.Flush()
}

func await(b *testing.B, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("timed out")
		}
	}
}

func startServer(b *testing.B) string {
	dir := b.TempDir()
	cmd := exec.Command("nats-server", "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", dir)
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var ports struct{ NATS []string }
	await(b, func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("nats-server_%d.ports", cmd.Process.Pid)))
		return json.Unmarshal(text, &ports) == nil
	})
	return ports.NATS[0]
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkManyRoutes loads the routes through a real server, and refreshes them all in each round of 20 s. The CPU is the
// whole process's: reading, collecting garbage, pruning and snapshots.
func BenchmarkManyRoutes(b *testing.B) {
	settings := Settings{
		Servers: []string{startServer(b)}, StaleThreshold: 2 * time.Minute, Snapshot: filepath.Join(b.TempDir(), "routes.snapshot"),
	}
	r := Start(settings, slog.New(slog.DiscardHandler))
	await(b, func() bool { return r.Stats().Connected })
	round := func(pace string) {
		want, cmd := r.Stats().Registers+manyRoutes, exec.Command(os.Args[0], pace)
		cmd.Env = append(os.Environ(), senderEnv+"="+settings.Servers[0])
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatal(err, string(out))
		}
		await(b, func() bool { return r.Stats().Registers == want })
	}
	start := time.Now()
	round("at once")
	loaded, cpu := time.Since(start), cpuTime()
	for b.Loop() {
		round("paced")
	}
	b.ReportMetric(float64(cpuTime()-cpu)/1e3/manyRoutes/float64(b.N), "µs/refresh")
	b.ReportMetric(loaded.Seconds(), "s/load")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-live")
	b.ReportMetric(float64(memory.Sys)/1e6, "MB-peak")
	r.Stop()

	start = time.Now()
	r = Start(settings, slog.New(slog.DiscardHandler))
	b.ReportMetric(time.Since(start).Seconds(), "s/restore")
	r.Stop()
}

func BenchmarkLookup(b *testing.B) {
	table := newTable(b)
	for i := range manyRoutes {
		table.register(platformMessage(i))
	}
	var host []byte
	var brief Brief
	pool, path, pick := upstream.NewPool(upstream.Settings{}), []byte("/users/17/orders"), 0
	for b.Loop() {
		pick = (pick + 61803) % manyRoutes
		host = append(strconv.AppendInt(append(host[:0], "app-"...), int64(pick), 10), ".apps.example.com"...)
		if table.Find(host, path, pool, &brief) == nil {
			b.Fatal("no route")
		}
	}
}

func BenchmarkSave(b *testing.B) {
	table := newTable(b)
	for i := range manyRoutes {
		table.register(platformMessage(i))
	}
	cpu := cpuTime()
	for b.Loop() {
		if table.touch(); table.save() != nil {
			b.Fatal("not saved")
		}
	}
	b.ReportMetric(float64(cpuTime()-cpu)/1e6/float64(b.N), "CPU-ms/op")
}
