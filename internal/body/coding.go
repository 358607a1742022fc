package body

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"graft/internal/message"
)

// codings is what a Content-Encoding field says, in a form that == compares.
type codings struct {
	// layers has 'g' for gzip and 'd' for deflate, in the order applied.
	layers [3]byte
	count  int
	// unknown is a hash of the codings that cannot be undone, or zero.
	unknown uint64
}

func (c codings) any() bool { return c != codings{} }

func codingsOf(h message.Header) (c codings) {
	for i := range h {
		if !h[i].Is("Content-Encoding") {
			continue
		}
		for name := range message.Split(h[i].Value, ',') {
			gzipped := message.EqualFold(name, "gzip") || message.EqualFold(name, "x-gzip")
			switch room := c.count < len(c.layers); {
			case message.EqualFold(name, "identity"):
			case room && gzipped:
				c.layers[c.count] = 'g'
				c.count++
			case room && message.EqualFold(name, "deflate"):
				c.layers[c.count] = 'd'
				c.count++
			default:
				for _, letter := range name {
					c.unknown = maphash.Comparable(seed, c.unknown+uint64(message.Lower(letter))) | 1
				}
			}
		}
	}
	return c
}

var errTrailingBytes = errors.New("bytes follow the compressed data")

// inflater undoes gzip and deflate. It keeps its readers, whose windows are costly to make.
type inflater struct {
	source     bytes.Reader
	gzip       *gzip.Reader
	zlib, flat io.ReadCloser
}

// inflate undoes one layer into the memory of dst. It stops with ErrTooLarge past MaxKept, so a bomb costs no more
// than a body of that size.
func (z *inflater) inflate(dst, src []byte, layer byte) ([]byte, error) {
	defer z.source.Reset(nil)
	if layer == 'g' {
		if z.gzip == nil {
			z.gzip = new(gzip.Reader)
		}
		z.source.Reset(src)
		if err := z.gzip.Reset(&z.source); err != nil {
			return dst, err
		}
		return z.readAll(dst, z.gzip)
	}
	// "deflate" means zlib, but some servers send a bare stream (RFC 9110, section 8.4.1.2).
	if len(src) > 2 && src[0]&0x0F == 8 && (int(src[0])<<8|int(src[1]))%31 == 0 {
		var err error
		if err = z.openZlib(src); err == nil {
			dst, err = z.readAll(dst, z.zlib)
		}
		if err == nil || errors.Is(err, ErrTooLarge) {
			return dst, err
		}
	}
	z.source.Reset(src)
	if z.flat == nil {
		z.flat = flate.NewReader(&z.source)
	} else if err := z.flat.(flate.Resetter).Reset(&z.source, nil); err != nil {
		return dst, err
	}
	return z.readAll(dst, z.flat)
}

func (z *inflater) openZlib(src []byte) (err error) {
	z.source.Reset(src)
	if z.zlib == nil {
		z.zlib, err = zlib.NewReader(&z.source)
		return err
	}
	return z.zlib.(zlib.Resetter).Reset(&z.source, nil)
}

func (z *inflater) readAll(dst []byte, r io.Reader) ([]byte, error) {
	for dst = dst[:0]; ; {
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(max(len(dst), 4096), MaxKept+1-len(dst)))
		}
		n, err := r.Read(dst[len(dst):cap(dst)])
		switch dst = dst[:len(dst)+n]; {
		case len(dst) > MaxKept:
			return dst, ErrTooLarge
		case err == io.EOF && z.source.Len() > 0:
			return dst, errTrailingBytes
		case err == io.EOF:
			return dst, nil
		case err != nil:
			return dst, err
		}
	}
}
