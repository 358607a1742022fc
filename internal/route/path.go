package route

import (
	"bytes"

	"graft/internal/message"
)

// Path is the normalised view of a request's path that routes are matched against: escapes are decoded within each
// segment, and empty and dot segments are resolved. The upstream never sees it. A Path is reused without allocating.
type Path struct {
	raw      []byte
	text     []byte // the decoded segments, end to end
	segments []span
}

type span struct {
	start, end       int32 // in text
	rawStart, rawEnd int32
}

// Parse sets p to the view of raw, which must outlive its use.
func (p *Path) Parse(raw []byte) {
	p.raw, p.text, p.segments = raw, p.text[:0], p.segments[:0]
	for at := 1; at < len(raw); {
		size := bytes.IndexByte(raw[at:], '/')
		if size < 0 {
			size = len(raw) - at
		}
		start := len(p.text)
		p.text = message.AppendUnescaped(p.text, raw[at:at+size])
		switch string(p.text[start:]) {
		case "", ".":
		case "..":
			p.segments = p.segments[:max(len(p.segments)-1, 0)]
		default:
			p.segments = append(p.segments, span{int32(start), int32(len(p.text)), int32(at), int32(at + size)})
		}
		at += size + 1
	}
}

// Len returns the number of segments.
func (p *Path) Len() int { return len(p.segments) }

// Segment returns segment i, decoded.
func (p *Path) Segment(i int) []byte { return p.text[p.segments[i].start:p.segments[i].end] }

// RawSegment returns segment i as it was sent.
func (p *Path) RawSegment(i int) []byte { return p.raw[p.segments[i].rawStart:p.segments[i].rawEnd] }

// PrefixLen returns how many bytes of the raw path lead up to the end of its first n segments. What follows them
// cannot climb back above that point, or those segments would not have been left standing.
func (p *Path) PrefixLen(n int) int {
	if n == 0 {
		return 0
	}
	return int(p.segments[n-1].rawEnd)
}
