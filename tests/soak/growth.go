//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
)

// gauge is something that the steady replica uses, and that must not grow.
type gauge struct {
	name, metric string
	unit         float64
	// slack is by how much it may rise without that being growth.
	slack float64
	// readings are taken after each episode, under traffic.
	readings []float64
}

func newGauges() []*gauge {
	return []*gauge{
		{name: "live heap, MB", metric: "go_memstats_heap_alloc_bytes", unit: 1 << 20, slack: 4},
		{name: "resident, MB", metric: "process_resident_memory_bytes", unit: 1 << 20, slack: 24},
		{name: "goroutines", metric: "go_goroutines", unit: 1, slack: 40},
		{name: "descriptors", metric: "process_open_fds", unit: 1, slack: 20},
	}
}

// floors returns the least readings of the run's second and last quarter. The first is for warming up. Bursts and
// pools lift single readings, but only a leak lifts the floor.
func (g *gauge) floors() (early, late float64) {
	n := len(g.readings)
	return slices.Min(g.readings[n/4 : n/2]), slices.Min(g.readings[n-n/4:])
}

// fewestReadings give each quarter two.
const fewestReadings = 8

func (g *gauge) check() error {
	if len(g.readings) < fewestReadings {
		return errors.New("the run was too short to show growth")
	}
	if early, late := g.floors(); late > early+g.slack {
		return fmt.Errorf("growth in %s: from %.1f to %.1f, by these readings: %.1f", g.name, early, late, g.readings)
	}
	return nil
}
