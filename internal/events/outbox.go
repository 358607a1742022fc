package events

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"graft/internal/store"
	"graft/internal/trace"
)

// DefaultCapacity is how many events may wait, unless the settings say otherwise. They take about 250 MB.
const DefaultCapacity = 1_000_000

const (
	batchSize = 1000
	// gathering is the pause between batches, which lets a stream of events share their round trips and syncs.
	gathering = 20 * time.Millisecond
	// lastChance is how long Close goes on delivering.
	lastChance = 2 * time.Second
)

const format = `CREATE TABLE outbox (place INTEGER PRIMARY KEY, key TEXT NOT NULL, json BLOB NOT NULL) STRICT`

// waiting counts the rows without reading them: they leave only from the front.
const waiting = `coalesce((SELECT max(place) FROM outbox) - (SELECT min(place) FROM outbox) + 1, 0)`

// Settings say where events go: to Kafka if it has brokers, and otherwise to File.
type Settings struct {
	Kafka    Kafka
	File     string
	Capacity int
}

// record is an event as it is delivered.
type record struct {
	place     int64
	key, json []byte
}

// sink is where events go. Only one goroutine uses it.
type sink interface {
	// send returns how many records, from the first, have arrived for good.
	send(context.Context, []record) (int, error)
	close()
}

// Outbox records events and delivers them. During an upgrade two processes share its file, and take turns to deliver.
// Record and Stats may be called on nil.
type Outbox struct {
	ledger   *store.Ledger
	turn     *os.File // locked while a batch is under way
	log      *slog.Logger
	settings atomic.Pointer[Settings]

	recorded, delivered, dropped atomic.Uint64
	whyDropped                   atomic.Pointer[error]

	wake    chan struct{}
	closing chan struct{}
	abort   context.CancelFunc
	running sync.WaitGroup
}

// Stats count the events of this process, but for Waiting, which is all those in the outbox.
type Stats struct {
	Recorded, Delivered, Dropped, Waiting uint64
}

// Open opens the outbox in a data folder, and begins to deliver what it holds.
func Open(dir string, s Settings, log *slog.Logger) (*Outbox, error) {
	ledger, err := store.OpenLedger(dir, "outbox.db", format)
	if err != nil {
		return nil, err
	}
	turn, err := os.OpenFile(filepath.Join(dir, "outbox.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, errors.Join(err, ledger.Close())
	}
	ctx, abort := context.WithCancel(context.Background())
	o := &Outbox{ledger: ledger, turn: turn, log: log, wake: make(chan struct{}, 1), closing: make(chan struct{}), abort: abort}
	o.Configure(s)
	o.running.Go(func() { o.deliver(ctx) })
	o.running.Go(o.keepHouse)
	return o, nil
}

// Configure applies to the next batch, and so to events that are already waiting.
func (o *Outbox) Configure(s Settings) {
	s.Capacity = cmp.Or(s.Capacity, DefaultCapacity)
	o.settings.Store(&s)
}

var errFull = errors.New("the outbox is full")

// Record returns once the event would survive kill -9, or has been counted as dropped. It never waits for a broker.
func (o *Outbox) Record(e Event) {
	if o == nil {
		return
	}
	e.Version, e.ID, e.Time, e.Until = version, string(trace.AppendRequestID(nil)), cmp.Or(e.Time, time.Now()).UTC(), e.Until.UTC()
	e.clip()
	text, err := json.Marshal(e)
	var added int64
	if err == nil {
		added, err = o.ledger.Exec(`INSERT INTO outbox (key, json) SELECT ?, ? WHERE `+waiting+` < ?`,
			cmp.Or(e.Account, e.Migration, e.Address), text, o.settings.Load().Capacity)
	}
	if added == 0 {
		err = cmp.Or(err, errFull)
		o.whyDropped.Store(&err)
		o.dropped.Add(1)
		return
	}
	o.recorded.Add(1)
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// Stats returns the counts.
func (o *Outbox) Stats() (s Stats) {
	if o != nil {
		s = Stats{Recorded: o.recorded.Load(), Delivered: o.delivered.Load(), Dropped: o.dropped.Load()}
		_ = o.ledger.Value(&s.Waiting, `SELECT `+waiting) // Record reports a ledger that fails
	}
	return s
}

// Close delivers for a moment longer. What is left waits for the next start.
func (o *Outbox) Close() error {
	close(o.closing)
	timer := time.AfterFunc(lastChance, o.abort)
	o.running.Wait()
	timer.Stop()
	o.abort()
	return errors.Join(o.ledger.Close(), o.turn.Close())
}

// keepHouse is apart from deliver, which can be held up by a broker for long.
func (o *Outbox) keepHouse() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var reported, synced uint64
	for open := true; open; {
		select {
		case <-o.closing:
			open = false
		case <-ticker.C:
		}
		if dropped := o.dropped.Load(); dropped > reported {
			o.log.Error("events were dropped", "count", dropped-reported, "last", *o.whyDropped.Load())
			reported = dropped
		}
		if recorded := o.recorded.Load(); recorded > synced && o.ledger.Sync() == nil {
			synced = recorded
		}
	}
}

func (o *Outbox) deliver(ctx context.Context) {
	var to sink = file("")
	defer func() { to.close() }()
	var settings *Settings
	var complained time.Time
	for last := false; ctx.Err() == nil; {
		if next := o.settings.Load(); next != settings {
			to.close()
			if settings, to = next, file(next.File); len(next.Kafka.Brokers) > 0 {
				to = &producer{Kafka: next.Kafka}
			}
		}
		sent, err := o.deliverBatch(ctx, to)
		wake := o.wake
		switch {
		case err != nil:
			if wake = nil; time.Since(complained) > time.Minute {
				o.log.Warn("events cannot be delivered, and wait in the outbox", "waiting", o.Stats().Waiting, "error", err)
				complained = time.Now()
			}
		case sent > 0 && !complained.IsZero():
			o.log.Info("events are delivered again")
			complained = time.Time{}
		}
		switch {
		case sent == batchSize:
			continue
		case last:
			return
		case sent > 0:
			time.Sleep(gathering)
		}
		select {
		case <-o.closing:
			last = true
		case <-wake:
		case <-time.After(time.Second): // to try again, and for what another process has recorded
		}
	}
}

func (o *Outbox) deliverBatch(ctx context.Context, to sink) (int, error) {
	if err := syscall.Flock(int(o.turn.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = syscall.Flock(int(o.turn.Fd()), syscall.LOCK_UN) }()

	var batch []record
	err := o.ledger.Each(func(rows *sql.Rows) error {
		batch = append(batch, record{})
		r := &batch[len(batch)-1]
		return rows.Scan(&r.place, &r.key, &r.json)
	}, `SELECT place, key, json FROM outbox ORDER BY place LIMIT ?`, batchSize)
	if err != nil || len(batch) == 0 {
		return 0, err
	}
	sent, err := to.send(ctx, batch)
	if sent > 0 {
		if _, err := o.ledger.Exec(`DELETE FROM outbox WHERE place <= ?`, batch[sent-1].place); err != nil {
			return 0, err
		}
		o.delivered.Add(uint64(sent))
	}
	return sent, err
}
