package body

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"graft/internal/body/view"
	"graft/internal/compare"
	"graft/internal/message"
)

// content is a body with its content coding undone.
type content struct {
	loaded  bool
	format  Format
	codings codings
	// data is the body, still coded if it is Coded or Corrupt. It is nil if large is set, or in place of sum.
	data  []byte
	size  int64
	large bool
	sum   string

	// Once parsed, valid means that tree holds the body: through view if viewed is set, and else as JSON.
	parsed, valid, viewed bool
	view                  view.View
	// crowded means that it was not parsed, for having over view.MaxValues values.
	crowded bool
	// message is the type of a protobuf body, if a schema has it.
	message protoreflect.MessageDescriptor
	tree    compare.Tree
	buffers [2][]byte
}

// load takes a body of the given size. Raw is all of it, or nil if it was too large to keep.
func (c *content) load(z *inflater, h message.Header, raw []byte, size int64) {
	c.loaded, c.data, c.size, c.large = true, raw, size, int64(len(raw)) < size
	if size == 0 {
		// No bytes are a message with every field at its default, or a stream of none.
		if c.format = formatOf(h.Get("Content-Type"), nil); !c.format.numbered() {
			c.format = Plain
		}
		return
	}
	if c.codings = codingsOf(h); c.codings.unknown != 0 {
		c.format = Coded
		return
	}
	for i := c.codings.count - 1; i >= 0 && !c.large; i-- {
		var err error
		c.buffers[i%2], err = z.inflate(c.buffers[i%2], c.data, c.codings.layers[i])
		switch {
		case errors.Is(err, ErrTooLarge):
			c.data, c.size, c.large = nil, size, true
		case err != nil:
			c.format, c.data, c.size = Corrupt, raw, size
			return
		default:
			c.data, c.size = c.buffers[i%2], int64(len(c.buffers[i%2]))
		}
	}
	if c.format = formatOf(h.Get("Content-Type"), c.data); c.format == GRPC && !c.large {
		switch data, ok, err := z.unframe(nil, c.data, layerOf(h.Get("Grpc-Encoding"))); {
		case err != nil:
			c.data, c.large = nil, true
		case ok:
			c.data, c.size = data, int64(len(data))
		default:
			c.format = Binary
		}
	}
}

// release forgets the body, and keeps only as much memory as an ordinary one needs.
func (c *content) release() {
	if !c.loaded {
		return
	}
	if c.tree.Held() > 16*maxReused {
		c.tree = compare.Tree{}
	}
	if cap(c.view.JSON) > 4*maxReused {
		c.view = view.View{}
	}
	*c = content{tree: c.tree, view: c.view, buffers: [2][]byte{reuseLarge(c.buffers[0]), reuseLarge(c.buffers[1])}}
}

// reuseLarge is for scratch, of which there is one for each comparing goroutine rather than for each call.
func reuseLarge(buffer []byte) []byte {
	if cap(buffer) > 16*maxReused {
		return nil
	}
	return buffer[:0]
}

const bom = "\xEF\xBB\xBF"

func (c *content) hasBOM() bool { return bytes.HasPrefix(c.data, []byte(bom)) }

// source is the body without a byte order mark.
func (c *content) source() []byte {
	if !c.format.readable() && c.format.viewed() {
		return c.data
	}
	return bytes.TrimPrefix(c.data, []byte(bom))
}

// parse reports whether the body has a structure, and if so fills tree. JSON is read as such whatever its declared
// type, since many a script sends it as HTML and many a client as a form.
func (c *content) parse() bool {
	if c.parsed {
		return c.valid
	}
	c.parsed = true
	if c.format == JSON || c.format.spanned() || !c.format.viewed() {
		c.valid = c.parseJSON(c.source())
	}
	switch {
	case c.valid || c.crowded || !c.format.viewed() || c.large:
	case c.message != nil && c.readNamed():
		c.parseView(true)
	case c.view.Read(string(c.format), c.source()):
		c.parseView(false)
	default:
		c.crowded = c.view.Crowded()
	}
	return c.valid
}

func (c *content) parseJSON(text []byte) bool {
	c.crowded = len(text) > 2*view.MaxValues && countValues(text) > view.MaxValues
	return !c.crowded && c.tree.ParseJSON(text) == nil
}

// countValues returns how many values a JSON text has, with an empty array or object as two. It is 1 for most other texts.
func countValues(text []byte) int {
	text, values := bytes.TrimLeft(text, " \t\r\n"), 1
	if len(text) == 0 || text[0] != '[' && text[0] != '{' {
		return values
	}
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return values
}

// parseView fills tree from view.JSON. Named means that a schema made it.
func (c *content) parseView(named bool) {
	c.parsed, c.valid = true, c.parseJSON(c.view.JSON)
	if c.viewed = c.valid; !named {
		c.tree.Layout = view.LayoutOf(string(c.format))
	}
}

// named reports whether the body was read with a schema.
func (c *content) named() bool {
	return c.viewed && c.format.numbered() && c.tree.Layout == compare.Plain
}

// alike reports whether two bodies are to be compared by structure, and parses them if they may be.
func (c *content) alike(other *content) bool {
	switch {
	case c.format == JSON || other.format == JSON:
		return c.format.readable() && other.format.readable() && c.hasBOM() == other.hasBOM() &&
			c.parse() && other.parse() && !c.viewed && !other.viewed
	case c.format != other.format || !c.format.viewed() || !c.parse() || !other.parse():
		return false
	}
	return c.viewed && other.viewed && c.tree.Layout == other.tree.Layout
}

func (c *content) sha256() string {
	if c.sum == "" {
		sum := sha256.Sum256(c.data)
		c.sum = hex.EncodeToString(sum[:])
	}
	return c.sum
}

func (c *content) sameBytes(other *content) bool {
	if len(c.data) == 0 && c.size > 0 && c.sum == "" || len(other.data) == 0 && other.size > 0 && other.sum == "" {
		// A sample has only the view of this one, and would have had its hash if the two were the same.
		return false
	}
	if c.sum != "" || other.sum != "" {
		return c.sha256() == other.sha256()
	}
	return bytes.Equal(c.data, other.data)
}

// describe shows a body without any of its bytes.
func (c *content) describe() []byte {
	text := append(strconv.AppendInt(nil, c.size, 10), " bytes, "...)
	switch c.format {
	case Coded:
		return append(text, "in a coding that cannot be undone"...)
	case Corrupt:
		return append(text, "not valid in their coding"...)
	case Binary, CBOR, Protobuf, GRPC:
		if !c.large && len(c.data) > 0 {
			return fmt.Appendf(text, "%s, CRC-32 %08x", c.format, crc32.ChecksumIEEE(c.data))
		}
	}
	return append(text, c.format...)
}

func hasPrefixFold(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && message.EqualFold(b[:len(prefix)], prefix)
}

func hasSuffixFold(b []byte, suffix string) bool {
	return len(b) >= len(suffix) && message.EqualFold(b[len(b)-len(suffix):], suffix)
}
