package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"graft/examples/tahoe/chk"
)

// sharePath finds a share on the storage nodes' disks.
func (t *tutorial) sharePath(f *file, number int) string {
	index := get(chk.ParseCap(f.cap)).Index()
	for _, node := range t.storage {
		path := filepath.Join(sharesOf(node, index), strconv.Itoa(number))
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	panic(failure{errors.New("no node has share " + strconv.Itoa(number))})
}

// withShares calls do while only some of a file's ten shares are on the grid.
func (t *tutorial) withShares(f *file, kept []int, do func()) {
	for number := range 10 {
		if !slices.Contains(kept, number) {
			path, aside := t.sharePath(f, number), t.path("share-"+strconv.Itoa(number))
			must(os.Rename(path, aside))
			defer func() { must(os.Rename(aside, path)) }()
		}
	}
	do()
}

// faults is step 3.
func (t *tutorial) faults() {
	nodes := t.startGoStorage()
	clients := []*process{t.startGoClient("client-of-go", nodes), t.startGoClient("client-of-python", t.storage)}
	f := t.store(5*t.segmentSize() + 17)
	reads := func() {
		for _, client := range clients {
			must(t.read(client.address, f))
			must(t.readRange(client.address, f, t.segmentSize()-7, 3*t.segmentSize()+5))
		}
	}
	// refuses wants a 410, or a body that is cut short with every byte before that right.
	refuses := func(why string) {
		for _, client := range clients {
			err := t.read(client.address, f)
			claim(errors.Is(err, statusError(http.StatusGone)) || errors.Is(err, io.ErrUnexpectedEOF), "with %s, a read ended with: %v", why, err)
		}
	}
	t.say("One Go client reads from Go's storage nodes, and another from Python's.")
	for _, kept := range [][]int{{0, 1, 2}, {7, 8, 9}, {1, 4, 9}} {
		t.withShares(f, kept, reads)
		t.say("  With only the shares %v, the file reads.", kept)
	}
	t.withShares(f, []int{0, 5}, func() { refuses("two shares") })
	t.say("  With two shares, it is gone.")

	path := t.sharePath(f, 0)
	sound := get(os.ReadFile(path))
	// part returns where one of the share's parts is in its file, which has 12 bytes of its own first.
	part := func(i int) int { return 12 + int(binary.BigEndian.Uint32(sound[24+4*i:])) }
	flipped := func(at int) []byte {
		share := bytes.Clone(sound)
		share[at] ^= 1
		return share
	}
	for _, fault := range []struct {
		what  string
		share []byte
	}{
		{"a wrong bit in its version", flipped(12)},
		{"a wrong bit in its first block", flipped(part(0))},
		{"a wrong bit in a later block", flipped((part(0) + part(1)) / 2)},
		{"a wrong bit in its tree of blocks", flipped(part(4) - 100)},
		{"a wrong bit in its chain of shares", flipped(part(4) + 10)},
		{"a wrong bit in its extension block", flipped(part(5) + 50)},
		{"its second half cut off", sound[:len(sound)/2]},
		{"the bytes of share 5", get(os.ReadFile(t.sharePath(f, 5)))},
	} {
		must(os.WriteFile(path, fault.share, 0o600))
		t.withShares(f, []int{0, 1, 2, 8}, reads)
		t.withShares(f, []int{0, 1, 2}, func() { refuses(fault.what) })
		t.say("  Share 0 has %s: passed over, and with no spare share no wrong byte is sent.", fault.what)
	}

	must(os.WriteFile(path, sound, 0o600))
	t.stop(nodes[0])
	must(t.read(clients[0].address, f))
	t.say("  With a node down, the file reads.")
}
