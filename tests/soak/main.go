//go:build linux

// Soak sends mixed traffic through two replicas of a real graft, checks every reply, and meanwhile breaks things.
//
// A run is a row of episodes. Each begins one or two outages, does a few acts during them, mends them, and waits for
// the replicas to agree. The seed fixes the episodes and each caller's requests, but not how they interleave.
//
// All runs in namespaces of its own, so that it fills no disk but its own, reaches no other server, and leaves no process.
package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

type options struct {
	graft    string
	duration time.Duration
	seed     uint64
	only     string
}

// roleVariable tells a process that the soak has started what it is to be.
const roleVariable = "SOAK_ROLE"

func main() {
	var o options
	flag.StringVar(&o.graft, "graft", "bin/graft", "the `binary` to soak")
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "for how long episodes are begun")
	flag.Uint64Var(&o.seed, "seed", uint64(rand.Uint32()), "picks the episodes and the requests")
	flag.StringVar(&o.only, "only", "", "only the outages whose names match this `pattern`")
	flag.Parse()

	var err error
	switch os.Getenv(roleVariable) {
	case "origin":
		err = serveOrigin(flag.Arg(0))
	case "soak":
		err = soak(o)
	default:
		err = isolate(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

// patience is how long anything may take, on a machine that is very busy.
const patience = 40 * time.Second

// await returns nil as soon as check does, or else its last error.
func await(check func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(err, fmt.Errorf("that was still so after %v", patience))
		}
		time.Sleep(50 * time.Millisecond)
	}
}
