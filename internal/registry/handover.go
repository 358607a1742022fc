package registry

import (
	"os"
	"time"
)

// NATS keeps nothing for a subscriber that is yet to come, so a successor would miss whatever is sent while it starts. To
// close that gap, the old process leaves a marker beside the snapshot. A process that finds one subscribes, sends
// router.start, and holds its messages back. The old one hears that start after all that the new one missed, saves once
// more, and removes the marker. Only then does the new one restore. What both have heard is applied twice, in order,
// which comes to the same.
const (
	markerSuffix = ".handover"
	// handoverPatience is how long the successor waits for that. An older marker than markerLife is a killed process's.
	handoverPatience = 3 * time.Second
	markerLife       = time.Minute
)

func (r *Registry) marker() string { return r.settings.Snapshot + markerSuffix }

// HandOver brings the snapshot up to date for a process that is about to start, and again once that one listens.
func (r *Registry) HandOver() {
	r.saveAll()
	if r.connected() {
		r.handing.Store(true)
		_ = os.WriteFile(r.marker(), nil, 0o600) // without it, the successor has the snapshot as it is now
	}
}

// HandedOver ends the writing of the snapshot, which is now another process's. That may have other settings.
func (r *Registry) HandedOver() { r.left.Store(true) }

// endHandOver is called when a router has started, and at a stop.
func (r *Registry) endHandOver() {
	if r.handing.Swap(false) && !r.left.Load() {
		r.saveAll()
		_ = os.Remove(r.marker())
	}
}

// awaitPredecessor returns once the snapshot has all that this process did not hear, or if there is no hope of that.
func (r *Registry) awaitPredecessor() {
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		info, err := os.Stat(r.marker())
		if err != nil {
			return
		}
		if time.Since(start) > handoverPatience || time.Since(info.ModTime()) > markerLife || r.missed.Load() {
			_ = os.Remove(r.marker())
			return
		}
	}
}
