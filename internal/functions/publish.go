package functions

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"sync"

	"graft/internal/migration"
	"graft/internal/stage"
)

// publisher is the state of the folder. Its lock is never held while a report is counted.
type publisher struct {
	publishing sync.Mutex
	listener   *net.UnixListener
	left       bool
	// failure is why the folder is not as it should be, and stale why a stage file is not.
	failure, stale error
	unflushed      map[string]bool // by migration
	retired        []string        // the migrations whose functions were sent back to legacy, for the log
}

// periods is the period that workers have been told of, and the one before it, in which calls may still be ending.
type periods struct{ now, before numbered }

type numbered struct {
	*migration.Period
	number uint32
}

// find returns the period of a call, or nil if it is long over.
func (p *periods) find(number uint32) *migration.Period {
	switch {
	case p == nil:
	case p.now.number == number:
		return p.now.Period
	case p.before.number == number:
		return p.before.Period
	}
	return nil
}

// clearings are the bits of a period's number that count how often its evidence was cleared.
const clearings = 0xff

// numberOf is the same in every process, so that calls which wait out a restart or an upgrade still count.
func numberOf(p *migration.Period) uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, p.Stage, p.Since.UnixMilli(), p.Rules())) &^ clearings
}

// Publish returns once workers have the stages that are in force, or with why they do not. They get them within
// milliseconds without it.
func (h *Hub) Publish() error {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	h.publish(false)
	return h.stale
}

// publish writes the stages that have changed, and if thorough all that the folder should have. One migration's failure
// keeps no other from being rolled back. h.publishing is held.
func (h *Hub) publish(thorough bool) {
	if h.left {
		return
	}
	all, rewrite := *h.plan.Load(), thorough || h.stale != nil
	if thorough {
		h.failure = h.folder.make()
	}
	h.stale = nil
	for _, m := range all {
		if changed := h.advance(m); changed || rewrite {
			now := m.periods.Load().now
			h.stale = cmp.Or(h.stale, h.folder.writeStage(m.Name(), state{m.config.FunctionStage(now.Stage), now.number}, m.config.Sample, m.config.GoSample))
			h.written(m.Name())
		}
	}
	if !thorough {
		return
	}
	for _, m := range all {
		h.failure = cmp.Or(h.failure, h.folder.writeRules(m.config))
	}
	for _, name := range h.folder.staged() {
		if all[name] == nil {
			was, err := h.folder.lower(name, stage.Legacy)
			if h.failure = cmp.Or(h.failure, err); was > stage.Shadow {
				h.retired = append(h.retired, name)
			}
			h.written(name)
		}
	}
	if h.listener == nil || !h.folder.hasSocket() {
		h.failure = cmp.Or(h.failure, h.listen())
	}
}

func (h *Hub) written(name string) {
	if h.unflushed == nil {
		h.unflushed = map[string]bool{}
	}
	h.unflushed[name] = true
}

// advance numbers a migration's period if that is new, and gives it its functions.
func (h *Hub) advance(m *moving) (changed bool) {
	p, known := m.Period(), m.periods.Load()
	if known != nil && p.Continues(known.now.Period) {
		return false
	}
	next := &periods{now: numbered{p, numberOf(p)}}
	if known == nil {
		if stored := h.folder.readStage(m.Name()).period; stored&^clearings == next.now.number {
			next.now.number = stored
		}
	} else if next.before = known.now; known.now.number&^clearings == next.now.number {
		next.now.number |= (known.now.number + 1) & clearings
	} else if p.Epoch == known.now.Epoch {
		// Only a person, by a move or by clearing, drops a function whose workers are gone: they may be a nightly job.
		for name, writes := range known.now.Functions() {
			h.note(p.Declare(name, writes))
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for f, is := range h.present {
		if f.migration == m.Name() {
			_ = p.Declare(f.function, is.writers > 0) // a refusal is noted at the function's next call
		}
	}
	m.periods.Store(next)
	return true
}

// mend tries again after a failure, and makes the folder anew if it has been removed.
func (h *Hub) mend() error {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	if h.failure != nil || h.stale != nil || !h.folder.hasSocket() {
		h.publish(true)
	}
	return cmp.Or(h.failure, h.stale)
}

// flush puts the stages on disk, so that workers which start before graft after a loss of power find the last ones.
func (h *Hub) flush() {
	h.publishing.Lock()
	names, retired := h.unflushed, h.retired
	h.unflushed, h.retired = nil, nil
	h.publishing.Unlock()
	for _, name := range retired {
		h.log.Warn("a migration has left the configuration, so any function of it runs legacy again", "migration", name)
	}
	for name := range names {
		if f, err := os.Open(h.folder.path(name + stageSuffix)); err == nil {
			_ = f.Sync()
			_ = f.Close()
		}
	}
}
