package body

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"unicode/utf8"

	"graft/internal/compare"
	"graft/internal/message"
)

// Format says how a body is read.
type Format string

// The formats of a body.
const (
	JSON    Format = "json"    // declared as JSON; read as text if it is not valid
	Plain   Format = "text"    // any other text, and an empty body
	Binary  Format = "binary"  // anything else
	Coded   Format = "coded"   // in a content coding that cannot be undone
	Corrupt Format = "corrupt" // not what its content coding says
)

func (f Format) readable() bool { return f == JSON || f == Plain }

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

	parsed, valid bool
	tree          compare.Tree
	buffers       [2][]byte
}

// load takes a body of the given size. Raw is all of it, or nil if it was too large to keep.
func (c *content) load(z *inflater, h message.Header, raw []byte, size int64) {
	c.loaded, c.data, c.size, c.large = true, raw, size, int64(len(raw)) < size
	if size == 0 {
		c.format = Plain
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
	c.format = formatOf(h.Get("Content-Type"), c.data)
}

// release forgets the body, and keeps only as much memory as an ordinary one needs.
func (c *content) release() {
	if !c.loaded {
		return
	}
	if c.tree.Held() > 16*maxReused {
		c.tree = compare.Tree{}
	}
	*c = content{tree: c.tree, buffers: [2][]byte{reuseLarge(c.buffers[0]), reuseLarge(c.buffers[1])}}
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

// source is the text that parse reads.
func (c *content) source() []byte { return bytes.TrimPrefix(c.data, []byte(bom)) }

// parse reports whether the body is valid JSON, whatever its declared type, and if so fills tree.
func (c *content) parse() bool {
	if !c.parsed {
		c.parsed, c.valid = true, c.tree.ParseJSON(c.source()) == nil
	}
	return c.valid
}

func (c *content) sha256() string {
	if c.sum == "" {
		sum := sha256.Sum256(c.data)
		c.sum = hex.EncodeToString(sum[:])
	}
	return c.sum
}

func (c *content) sameBytes(other *content) bool {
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
	case Binary:
		if !c.large && len(c.data) > 0 {
			return fmt.Appendf(text, "binary, CRC-32 %08x", crc32.ChecksumIEEE(c.data))
		}
	}
	return append(text, c.format...)
}

func formatOf(contentType, data []byte) Format {
	media := mediaType(contentType)
	switch {
	case bytes.IndexByte(data, 0) >= 0:
		// This takes in UTF-16, in which no secret would be found.
		return Binary
	case isJSON(media):
		return JSON
	case isText(media), (len(media) == 0 || hasPrefixFold(media, "multipart/")) && utf8.Valid(data):
		return Plain
	}
	return Binary
}

func mediaType(contentType []byte) []byte {
	media, _, _ := bytes.Cut(contentType, []byte(";"))
	return message.Trim(media)
}

func isJSON(media []byte) bool { return hasSuffixFold(media, "/json") || hasSuffixFold(media, "+json") }

func isText(media []byte) bool {
	for _, suffix := range [...]string{
		"/xml", "+xml", "javascript", "ecmascript", "/x-www-form-urlencoded", "yaml", "/toml", "ndjson", "/jsonl",
		"/json-seq", "/graphql", "/sql",
	} {
		if hasSuffixFold(media, suffix) {
			return true
		}
	}
	return hasPrefixFold(media, "text/")
}

func hasPrefixFold(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && message.EqualFold(b[:len(prefix)], prefix)
}

func hasSuffixFold(b []byte, suffix string) bool {
	return len(b) >= len(suffix) && message.EqualFold(b[len(b)-len(suffix):], suffix)
}
