package migration

import "sync/atomic"

// current is a migration's period. Each change of it passes through here, whoever makes it.
type current struct {
	atomic.Pointer[Period]
	wake atomic.Pointer[chan<- struct{}]
}

func (c *current) Store(p *Period) {
	if c.Swap(p) == p {
		return
	}
	if wake := c.wake.Load(); wake != nil {
		select {
		case *wake <- struct{}{}:
		default:
		}
	}
}

// Notify has wake signalled, if it has room, the moment that Period changes. That is before a rollback is stored.
func (m *Migration) Notify(wake chan<- struct{}) { m.period.wake.Store(&wake) }

// Continues reports whether p has the evidence of an earlier period, as after a hold that left the stage as it was.
func (p *Period) Continues(earlier *Period) bool { return p.tally == earlier.tally }

// Rules returns the Settings.Rules that the evidence is gathered under.
func (p *Period) Rules() string { return p.rules }
