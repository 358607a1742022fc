// Package mix reads the requests of an access log or a HAR file.
package mix

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"graft/internal/message"
	"graft/internal/ramp/load"
)

const (
	// MaxRequests is how many are kept. Of a longer file, they are an even sample.
	MaxRequests = 100_000
	// MaxBytes bounds the memory of those that are kept.
	MaxBytes = 256 << 20
)

var errTooLarge = errors.New("the requests take more than 256 MB")

// Options say which requests to take.
type Options struct {
	Writes bool
	// Hosts are the hosts whose requests to take from a HAR file: the first that it has, or else its commonest.
	Hosts []string
}

// Mix is the requests of a file, in a shuffled order that is the same each time, so that any stretch of them is a fair sample.
type Mix struct {
	Requests []load.Request
	// Found is how many requests the file has that could be used. It is more than len(Requests) if they were sampled.
	Found int
	// Host is the one whose requests were taken from a HAR file.
	Host string
	// Skipped is what was left out, by the reason.
	Skipped map[string]*Skip

	options Options
	random  *rand.Rand
	bytes   int
}

// Skip counts what was left out for one reason.
type Skip struct {
	Count int
	// First is where the first is, such as "line 7".
	First string
}

// The reasons.
const (
	skipWrite    = "a write, and --writes was not given"
	skipUnread   = "no request found"
	skipRedacted = "the path was redacted"
	skipUpgrade  = "a WebSocket or a tunnel"
	skipHost     = "for another host"
	skipCached   = "served by the browser itself"
	skipBody     = "the body was not saved"
)

var harStart = regexp.MustCompile(`^\s*\{\s*"log"\s*:\s*\{`)

// Read tells the format from the content, which may be gzipped, and in UTF-16 if it has a byte order mark.
func Read(r io.Reader, options Options) (*Mix, error) {
	in := bufio.NewReader(r)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReader(unpacked)
	}
	in = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 16<<10)
	m := &Mix{Skipped: map[string]*Skip{}, options: options, random: rand.New(rand.NewPCG(1, 1))}
	read := m.readLog
	start, err := in.Peek(4 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if harStart.Match(start) {
		read = m.readHAR
	}
	if err := read(in); err != nil {
		return nil, err
	}
	if len(m.Requests) == 0 {
		return nil, errors.New(strings.Join(append([]string{"it has no request to send, read as a HAR file or an access log"}, m.Notes()...), "; "))
	}
	m.random.Shuffle(len(m.Requests), func(i, j int) { m.Requests[i], m.Requests[j] = m.Requests[j], m.Requests[i] })
	return m, nil
}

// Notes describes what was left out.
func (m *Mix) Notes() (notes []string) {
	for _, reason := range slices.Sorted(maps.Keys(m.Skipped)) {
		s := m.Skipped[reason]
		notes = append(notes, fmt.Sprintf("left out %d, the first at %s: %s", s.Count, s.First, reason))
	}
	return notes
}

// place is a line or an entry of the file.
type place struct {
	unit   string
	number int
}

func (m *Mix) skip(at place, reason string) {
	if m.Skipped[reason] == nil {
		m.Skipped[reason] = &Skip{First: fmt.Sprint(at.unit, " ", at.number)}
	}
	m.Skipped[reason].Count++
}

// add checks a request, and gives it the same chance to be kept as every other.
func (m *Mix) add(at place, req load.Request) error {
	req.Method = strings.ToUpper(req.Method)
	target, ok := OriginForm(req.Target)
	switch {
	case req.Method == "CONNECT" || req.Status == 101:
		m.skip(at, skipUpgrade)
	case !ok || !message.IsToken(req.Method):
		m.skip(at, skipUnread)
	case !message.IsRead(req.Method) && !m.options.Writes:
		m.skip(at, skipWrite)
	default:
		req.Target = target
		if m.Found++; m.Found <= MaxRequests {
			m.Requests, m.bytes = append(m.Requests, req), m.bytes+size(&req)
		} else if i := m.random.IntN(m.Found); i < MaxRequests {
			m.Requests[i], m.bytes = req, m.bytes+size(&req)-size(&m.Requests[i])
		}
	}
	if m.bytes > MaxBytes {
		return errTooLarge
	}
	return nil
}

func size(req *load.Request) int {
	n := 100 + len(req.Target) + len(req.Body)
	for _, f := range req.Header {
		n += 32 + len(f.Name) + len(f.Value)
	}
	return n
}

// OriginForm returns the path and query of a URL or a request target. They keep their bytes, but for those that a request line
// cannot carry, which are percent-encoded.
func OriginForm(target string) (string, bool) {
	target, _, _ = strings.Cut(target, "#")
	if scheme, rest, ok := strings.Cut(target, "://"); ok && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")) {
		target = "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")
	}
	var b strings.Builder
	for _, c := range []byte(target) {
		if c <= ' ' || c >= 0x7f {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String(), strings.HasPrefix(target, "/")
}
