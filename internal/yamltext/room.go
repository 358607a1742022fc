package yamltext

import (
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"
	"runtime/metrics"
)

const (
	mb = 1 << 20
	// overdraft is how far a reading may take the process past Go's limit. It is half of what package memory leaves between
	// that limit and a cap.
	overdraft = 16 * mb
	// trifle is a need that is always met, as is a 16th of the limit. An ordinary file may hold the switch that ends an overload.
	trifle = 4 * mb
)

// Fits returns an error unless a reading that needs so many more bytes has room under Go's memory limit, beside what is in
// use. That limit is how a cap is known here. The text depends on the need and the limit alone, so a log can leave out repeats.
func Fits(need int64) error {
	if isTrifle(need) || hasRoom(need) {
		return nil
	}
	return noRoom(fmt.Sprintf("about %d MB, which is more", (need+mb-1)/mb))
}

// A Meter is for the part of a reading whose cost is known only as it goes. Its zero value is ready.
type Meter struct {
	// Err is set for good once there is no room.
	Err error

	spent, granted int64
}

// Spend reports whether there is room to keep about so many more bytes. It looks at what is really in use once for each MB.
func (m *Meter) Spend(bytes int) bool {
	if m.spent += int64(bytes); m.Err == nil && m.spent > m.granted {
		if m.granted = m.spent + mb; !isTrifle(m.granted) && !hasRoom(int64(bytes)+mb) {
			m.Err = noRoom("more")
		}
	}
	return m.Err == nil
}

func limit() int64 { return debug.SetMemoryLimit(-1) }

func isTrifle(need int64) bool { return need <= trifle || need <= limit()/16 }

func hasRoom(need int64) bool {
	most := limit()
	if need -= min(overdraft, most/2); need > most {
		return false
	}
	if inUse()+need > most { // garbage may be all that is in the way
		debug.FreeOSMemory()
	}
	return inUse()+need <= most
}

func noRoom(need string) error {
	return &Error{Cause: fmt.Sprintf("too large for the memory cap: reading it takes %s than is free under Go's limit of %d MB: "+
		"make the file smaller, or raise the cap or GOMEMLIMIT", need, limit()/mb)}
}

// inUse returns the memory that the runtime holds and could not put to another use. The gaps between objects take only
// others of their size, and count half.
func inUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64() - samples[3].Value.Uint64()/2)
}

// A sweeper gives the parser its text, and collects garbage whenever that has taken the room for its largest allocation. Go
// would make the allocation first, and collect when the cap had been passed.
type sweeper struct {
	text    io.Reader
	largest int64
	unswept int
}

func (s *sweeper) Read(p []byte) (int, error) {
	n, err := s.text.Read(p)
	if s.unswept += n; s.unswept >= 16<<10 && !isTrifle(s.largest) {
		if s.unswept = 0; !hasRoom(s.largest) {
			s.largest = 0 // it has been made, and collecting again would free nothing
		}
	}
	return n, err
}

// Read returns the bytes of a file, but no more than one past most. It fails if they do not fit.
func Read(r io.Reader, most int) ([]byte, error) {
	size := 64 << 10
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = int(min(info.Size(), int64(most))) + 1 // to find its end
		}
	}
	for text := []byte(nil); ; size *= 2 {
		if size >= most {
			size = most + 1
		}
		if err := Fits(int64(size)); err != nil {
			return nil, err
		}
		text = append(make([]byte, 0, size), text...)
		for len(text) < size {
			n, err := r.Read(text[len(text):size])
			if text = text[:len(text)+n]; err == io.EOF {
				return text, nil
			} else if err != nil {
				return nil, err
			}
		}
		if size > most {
			return text, nil
		}
	}
}
