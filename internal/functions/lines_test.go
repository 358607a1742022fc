package functions

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"graft/internal/bind/rt"
	"graft/internal/migration"
)

func checkLines(t rapid.TB, text []byte, size int) {
	l, want := lines{memory: new(atomic.Int64)}, bytes.Split(text, []byte("\n"))
	for piece := range slices.Chunk(text, size) {
		_ = l.feed(piece, func(line []byte, dropped migration.Skip) error {
			if dropped != "" || !bytes.Equal(line, want[0]) {
				t.Fatalf("%.50q (%s) for %.50q", line, dropped, want[0])
			}
			want = want[1:]
			return nil
		})
	}
	if l.reset(); len(want) != 1 || l.memory.Load() != 0 {
		t.Fatalf("%d lines and %d bytes are left", len(want)-1, l.memory.Load())
	}
}

func TestLinesAreTheSameHoweverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text []byte
		for i, n := range rapid.SliceOfN(rapid.IntRange(0, 5*readSize), 0, 8).Draw(t, "lengths") {
			text = append(append(text, bytes.Repeat([]byte{'a' + byte(i)}, n)...), '\n')
		}
		checkLines(t, text, rapid.IntRange(100, readSize).Draw(t, "size"))
	})
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("{}\n\n{\"call\":{\"id\":1,\"go\":{}}}\nrest"), uint8(2))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) { checkLines(t, text, int(size)+1) })
}

func TestUnfinishedLinesShareBoundedMemory(t *testing.T) {
	var memory atomic.Int64
	all, piece, dropped := make([]lines, 20), make([]byte, readSize), map[migration.Skip]int{}
	take := func(line []byte, why migration.Skip) error {
		if dropped[why]++; why != "" && string(withoutAnswers(line)) != `{"call":{"id":1}}` {
			t.Errorf("the start is lost: %.50q", line)
		}
		return nil
	}
	for i := range all {
		all[i].memory = &memory
		_ = all[i].feed([]byte(`{"call":{"id":1,"legacy":`), take)
		for range (3 << 20) / readSize {
			_ = all[i].feed(piece, take)
		}
	}
	held := 0
	for i := range all {
		held += cap(all[i].kept)
		_ = all[i].feed([]byte("\n"), take)
	}
	if held > maxLineMemory+len(all)*readSize || dropped[""] != 16 || dropped[migration.SkipMemory] != 4 || memory.Load() != 0 {
		t.Errorf("%d bytes were held and %d still are, for %v", held, memory.Load(), dropped)
	}

	var err error
	for sent := 0; err == nil && sent <= rt.MaxReport; sent += len(piece) {
		err = all[0].feed(piece, take)
	}
	if !errors.Is(err, errLongLine) || memory.Load() != 0 {
		t.Errorf("an endless line holds %d bytes, and gives %v", memory.Load(), err)
	}
}
