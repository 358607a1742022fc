package events

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"graft/internal/testrig"
)

// TestMain doubles as the process that is killed. It records numbered events for a broker that is down, and prints each
// number once Record has returned.
func TestMain(m *testing.M) {
	if dir := os.Getenv("RECORD_IN"); dir != "" {
		o, err := Open(dir, Settings{Kafka: Kafka{Brokers: os.Args[1:2], Topic: "events"}}, slog.Default())
		if err != nil {
			panic(err)
		}
		first, _ := strconv.Atoi(os.Args[2])
		for i := first; i < first+100_000; i++ {
			o.Record(numbered(i))
			fmt.Println(i)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

const accounts = 7

func numbered(i int) Event {
	return Event{Type: LoginFailed, Account: fmt.Sprint("user", i%accounts), Reason: strconv.Itoa(i)}
}

func open(t *testing.T, dir string, s Settings) (*Outbox, *testrig.Log) {
	t.Helper()
	log := new(testrig.Log)
	o, err := Open(dir, s, log.Logger())
	testrig.Must(t, err)
	return o, log
}

func drained(t *testing.T, o *Outbox) {
	t.Helper()
	testrig.Await(t, "an empty outbox", func() bool { return o.Stats().Waiting == 0 })
}

func lines(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	testrig.Must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func TestFileFollowsRotationAndMendsHalfALine(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "events.jsonl")
	testrig.Must(t, os.WriteFile(path, []byte(`{"version":1,"i`), 0o600))
	o, _ := open(t, dir, Settings{File: path})
	o.Record(Event{Type: LoginFailed, Account: "a\"\n" + strings.Repeat("é", 5000), Address: "10.0.0.1"})
	drained(t, o)
	testrig.Must(t, os.Rename(path, path+".1"))
	o.Record(Event{Type: StageChanged, Migration: "prices", From: "5%", Stage: "shadow", Held: true})
	testrig.Must(t, o.Close())

	var e Event
	testrig.Must(t, json.Unmarshal([]byte(lines(t, path+".1")[1]), &e))
	if e.Version != 1 || len(e.ID) != 36 || time.Since(e.Time) > time.Hour || len(e.Account) != maxText-1 || !strings.HasPrefix(e.Account, "a\"\né") {
		t.Errorf("the event came as %+v", e)
	}
	const end = `"type":"stage.changed","migration":"prices","from":"5%","stage":"shadow","held":true}`
	if got := lines(t, path); len(got) != 1 || !strings.HasSuffix(got[0], end) {
		t.Errorf("after the rotation: %q", got)
	}
}

func TestFullOutboxKeepsTheOldestAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	o, log := open(t, dir, Settings{File: filepath.Join(dir, "missing", "events"), Capacity: 10})
	for i := range 25 {
		o.Record(numbered(i))
	}
	if got := o.Stats(); got != (Stats{Recorded: 10, Dropped: 15, Waiting: 10}) {
		t.Errorf("%+v", got)
	}
	log.Await(t, "the outbox is full")
	log.Await(t, "no such file")
	path := filepath.Join(dir, "events")
	o.Configure(Settings{File: path})
	log.Await(t, "delivered again")
	testrig.Must(t, o.Close())
	if got := lines(t, path); len(got) != 10 || !strings.Contains(got[9], `"reason":"9"`) {
		t.Errorf("delivered: %q", got)
	}
}

func TestTwoProcessesDeliverEachEventOnceInOrder(t *testing.T) {
	dir := t.TempDir()
	s := Settings{File: filepath.Join(dir, "events")}
	old, _ := open(t, dir, s)
	next, _ := open(t, dir, s)
	for i := range 200 {
		[]*Outbox{old, next}[i%2].Record(numbered(i))
	}
	testrig.Must(t, old.Close())
	drained(t, next)
	testrig.Must(t, next.Close())
	got := lines(t, s.File)
	for i, line := range got {
		if len(got) != 200 || !strings.Contains(line, fmt.Sprintf(`"reason":"%d"`, i)) {
			t.Fatalf("line %d of %d is %s", i, len(got), line)
		}
	}
}

// recordUntilKilled returns how many events, from 0, are known to be recorded by the time of the kill.
func recordUntilKilled(t *testing.T, dir, broker string, first int) (count int) {
	child := exec.Command(os.Args[0], broker, strconv.Itoa(first))
	child.Env = append(os.Environ(), "RECORD_IN="+dir)
	out, err := child.StdoutPipe()
	testrig.Must(t, err)
	testrig.Must(t, child.Start())
	count = first
	for printed := bufio.NewScanner(out); printed.Scan(); {
		if count++; count == first+batchSize+100 {
			_ = child.Process.Kill()
		}
	}
	if err := child.Wait(); err == nil || count < first+batchSize {
		t.Fatalf("the child ended by itself after %d events: %v", count-first, err)
	}
	return count
}

// consume reads a topic until it has seen the events up to count, and fails if an account's come out of order.
func consume(t *testing.T, broker, topic string, count int) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(100*time.Millisecond))
	testrig.Must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	ids, perAccount := map[string]bool{}, map[string]int{}
	for seen := 0; seen < count; {
		if ctx.Err() != nil {
			t.Fatalf("only %d of %d events arrived", seen, count)
		}
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			var e Event
			if testrig.Must(t, json.Unmarshal(r.Value, &e)); ids[e.ID] {
				return
			}
			i, _ := strconv.Atoi(e.Reason)
			if string(r.Key) != e.Account || i/accounts != perAccount[e.Account] {
				t.Fatalf("with the key %s, after %d of its events: %s", r.Key, perAccount[e.Account], r.Value)
			}
			ids[e.ID] = true
			if perAccount[e.Account]++; i < count {
				seen++
			}
		})
	}
}

// One test has all that needs a broker, which takes seconds to start.
func TestKafka(t *testing.T) {
	k := testrig.StartKafka(t)
	authority, err := os.ReadFile(k.CA)
	testrig.Must(t, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(authority)
	secure := func(mechanism, password string, trust *tls.Config) Settings {
		return Settings{Kafka: Kafka{
			Brokers: []string{k.Secure}, Topic: mechanism, TLS: trust, Mechanism: mechanism, User: testrig.KafkaUser, Password: password,
			patience: 4 * time.Second,
		}}
	}

	var group sync.WaitGroup
	for name, c := range map[string]struct {
		mechanism, password, complaint string
		trust                          *tls.Config
	}{
		"a wrong password":       {"plain", "not-the-password", "SASL_AUTHENTICATION_FAILED", trust},
		"an unknown certificate": {"scram-sha-512", testrig.KafkaPassword, "certificate", new(tls.Config)},
	} {
		group.Go(func() {
			t.Run(name+" is named, and loses nothing", func(t *testing.T) {
				o, log := open(t, t.TempDir(), secure(c.mechanism, c.password, c.trust))
				defer o.Close()
				o.Record(numbered(0))
				log.Await(t, c.complaint)
				right := secure(c.mechanism, testrig.KafkaPassword, trust)
				right.Kafka.patience = 0
				o.Configure(right)
				drained(t, o)
				consume(t, k.Addr, c.mechanism, 1)
				if strings.Contains(log.String(), c.password) {
					t.Error("the log has the password:\n", log)
				}
			})
		})
	}
	group.Wait()

	t.Run("an outage and kill -9 lose nothing", func(t *testing.T) {
		dir := t.TempDir()
		o, _ := open(t, dir, Settings{Kafka: Kafka{Brokers: []string{k.Addr}, Topic: "events"}})
		defer o.Close()
		for i := range 300 {
			switch o.Record(numbered(i)); i {
			case 100:
				drained(t, o)
			case 200:
				k.Kill()
			}
		}
		count := recordUntilKilled(t, dir, k.Addr, 300)
		if s := o.Stats(); s.Waiting < uint64(count-201) || s.Dropped > 0 {
			t.Errorf("with %d events recorded: %+v", count, s)
		}
		k.Restart()
		drained(t, o)
		consume(t, k.Addr, "events", count)
	})
}
