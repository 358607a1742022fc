package registry

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A snapshot is this line, a record for each endpoint of each route, and a record with an empty key. A record is a head,
// the key, the packed endpoint, and a CRC-32C of those three. The head has the sizes of key (2 bytes) and endpoint (4),
// the balancing (1), and the last refresh in Unix milliseconds (8). Numbers are big-endian.
const (
	snapshotName = "graft routes "
	snapshotLine = snapshotName + "1\n"
	headSize     = 15
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("it is damaged or cut short")
	errLater   = errors.New("its format is from a later graft, so it is left alone and none is written: upgrade graft, or delete it")
)

// snapshotPause returns how long to leave between snapshots, so that they take the same small share of the CPU
// whatever the table's size. A quarter of the threshold bounds it, as a crash ages each endpoint by up to that pause.
func (t *table) snapshotPause(endpoints int) time.Duration {
	return min(time.Second+time.Duration(endpoints)*300*time.Microsecond, t.settings.StaleThreshold/4)
}

// save replaces the snapshot, atomically, if the table has changed. One call runs at a time.
func (t *table) save() error {
	t.writing.Lock()
	if !t.dirty {
		t.writing.Unlock()
		return nil
	}
	now, routes, seen := t.now(), t.routes.all(), make([]time.Duration, 0, t.stats.Endpoints)
	for _, r := range routes {
		for _, e := range r.Endpoints {
			if e.ages() {
				seen = append(seen, e.seen)
			} else {
				seen = append(seen, now) // it is alive for as long as nothing is said of it
			}
		}
	}
	t.dirty = false
	t.writing.Unlock()

	err := replaceFile(t.settings.Snapshot, func(w *bufio.Writer) {
		_, _ = w.WriteString(snapshotLine)
		epoch := time.Now().Add(-t.now()) // as the system's clock has it now
		var b []byte
		for _, r := range routes {
			for _, e := range r.Endpoints {
				b = appendRecord(b[:0], r.Key, e.packed, r.balancing, epoch.Add(seen[0]).UnixMilli())
				seen = seen[1:]
				_, _ = w.Write(b)
			}
		}
		_, _ = w.Write(appendRecord(b[:0], "", "", unsaid, 0))
	})
	if err != nil {
		t.writing.Lock()
		t.dirty = true
		t.writing.Unlock()
	}
	return err
}

func appendRecord(b []byte, key, packed string, balance balancing, seen int64) []byte {
	b = binary.BigEndian.AppendUint16(b, uint16(len(key)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(packed)))
	b = binary.BigEndian.AppendUint64(append(b, byte(balance)), uint64(seen))
	b = append(append(b, key...), packed...)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// replaceFile writes under a name of its own first, since two processes share the folder during an upgrade.
func replaceFile(path string, write func(*bufio.Writer)) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".new*")
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 256<<10)
	write(w)
	if err = errors.Join(w.Flush(), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// removeLeftovers removes the files that a killed process was writing. A recent one may be a live process's.
func removeLeftovers(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), filepath.Base(path)+".new") && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// record is an endpoint of a route, as a snapshot had it.
type record struct {
	key       string
	endpoint  *Endpoint
	balancing balancing
}

// restore fills an empty table from the snapshot, if there is one. It takes all or nothing: the part that is lost
// might have held the refusal of a route in the part that is not.
func (t *table) restore() error {
	removeLeftovers(t.settings.Snapshot)
	f, err := os.Open(t.settings.Snapshot)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	records, err := t.readSnapshot(bufio.NewReaderSize(f, 256<<10))
	now := t.now()
	t.writing.Lock()
	defer t.writing.Unlock()
	for _, r := range records {
		if t.deadline(r.endpoint) > now && t.settings.serves(r.endpoint.field(fieldSegment)) {
			t.put(r.key, r.endpoint, r.balancing)
		}
	}
	t.dirty = false
	return err
}

func (t *table) readSnapshot(r io.Reader) (records []record, _ error) {
	b := make([]byte, 4*MaxMessage) // text that is not UTF-8 can triple as it is read from JSON
	n, _ := io.ReadFull(r, b[:len(snapshotLine)])
	if line := string(b[:n]); n == len(snapshotLine) && line > snapshotLine && line < snapshotName+":" { // a higher number
		return nil, errLater
	} else if line != snapshotLine {
		return nil, errDamaged
	}
	for now, wall := t.now(), time.Now(); ; {
		if _, err := io.ReadFull(r, b[:headSize]); err != nil {
			return nil, errDamaged
		}
		keyEnd := headSize + int64(binary.BigEndian.Uint16(b))
		end := keyEnd + int64(binary.BigEndian.Uint32(b[2:]))
		if end+crc32.Size > int64(len(b)) {
			return nil, errDamaged
		}
		_, err := io.ReadFull(r, b[headSize:end+crc32.Size])
		if err != nil || crc32.Checksum(b[:end], castagnoli) != binary.BigEndian.Uint32(b[end:]) {
			return nil, errDamaged
		}
		if keyEnd == headSize {
			return records, nil
		}
		age := wall.Sub(time.UnixMilli(int64(binary.BigEndian.Uint64(b[7:]))))
		text := string(b[headSize:end])
		e := &Endpoint{packed: text[keyEnd-headSize:], seen: now - max(age, 0), unheard: true}
		if !wellPacked(e.packed) || int(b[6]) >= len(balancings) {
			return nil, errDamaged
		}
		records = append(records, record{text[:keyEnd-headSize], e, balancing(b[6])})
	}
}
