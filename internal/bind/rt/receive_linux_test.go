package rt

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
)

// mapped returns a channel whose memory holds an image, as a host would leave it.
func mapped(t *testing.T, file *os.File, image []byte) *channel {
	ch := &channel{file: int(file.Fd())}
	err := file.Truncate(0)
	if err == nil {
		_, err = file.WriteAt(append(bytes.Clone(image), make([]byte, max(headerLength-len(image), 0))...), 0)
	}
	if err == nil {
		err = ch.reach(headerLength, false)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(ch.memory) })
	return ch
}

func memoryFile(t testing.TB) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "memory"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestChannelCarriesMessages(t *testing.T) {
	ch, r := mapped(t, memoryFile(t), nil), rand.New(rand.NewPCG(5, 6))
	for range 200 {
		v := randomRecord(r, r.IntN(3))
		var got message
		if err := ch.send(written(func(c *Call) { putRecord(c, v) })); err != nil {
			t.Fatal(err)
		}
		if err := ch.receive(&got); err != nil || !reflect.DeepEqual(getRecord(&Call{in: got}), v) {
			t.Fatalf("%v did not survive: %v", v, err)
		}
	}
}

// FuzzReceive holds that whatever the memory has, a message lies within it or is refused.
func FuzzReceive(f *testing.F) {
	f.Add(uint32(2), uint32(1), []byte("\x03\x00\x00\x00abcde"))
	f.Add(uint32(0), uint32(2), bytes.Repeat([]byte{0xff}, 8))
	f.Add(uint32(1<<31), uint32(0), []byte{})
	file := memoryFile(f)
	f.Fuzz(func(t *testing.T, length, blobs uint32, rest []byte) {
		ch := mapped(t, file, append(make([]byte, headerLength), rest...))
		ch.header.length.Store(length)
		ch.header.blobCount.Store(blobs)
		var m message
		if ch.receive(&m) != nil {
			return
		}
		content := append(bytes.Clone(m.data), bytes.Join(m.blobs, nil)...)
		if len(m.data) != int(length) || len(m.blobs) != int(blobs) || !bytes.HasPrefix(rest[4*blobs:], content) {
			t.Fatalf("%x was read as %x", rest, m)
		}
	})
}
