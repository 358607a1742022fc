package body

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"graft/internal/body/view"
	"graft/internal/message"
)

// codings is what a Content-Encoding field says, in a form that == compares.
type codings struct {
	// layers has the first letter of gzip, deflate, br or zstd for each, in the order applied.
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
			switch layer := layerOf(name); {
			case message.EqualFold(name, "identity"):
			case layer != 0 && c.count < len(c.layers):
				c.layers[c.count] = layer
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

// layerOf returns the letter of a coding, or 0 if it cannot be undone.
func layerOf(name []byte) byte {
	if message.EqualFold(name, "x-gzip") {
		return 'g'
	}
	for _, known := range [...]string{"gzip", "deflate", "br", "zstd"} {
		if message.EqualFold(name, known) {
			return known[0]
		}
	}
	return 0
}

// maxZstdWindow is the most that HTTP allows (RFC 9659). Brotli's own format holds its window to 16 MB.
const maxZstdWindow = 8 << 20

var errTrailingBytes = errors.New("bytes follow the compressed data")

// inflater undoes content codings. It keeps its readers, whose windows are costly to make.
type inflater struct {
	source     bytes.Reader
	gzip       *gzip.Reader
	zlib, flat io.ReadCloser
	brotli     *brotli.Reader
	zstd       *zstd.Decoder
}

// inflate undoes one layer into the memory of dst. It stops with ErrTooLarge past MaxKept, so a bomb costs no more
// than a body of that size.
func (z *inflater) inflate(dst, src []byte, layer byte) ([]byte, error) {
	defer z.source.Reset(nil)
	switch layer {
	case 'b':
		return z.unbrotli(dst, src)
	case 'z':
		return z.unzstd(dst, src)
	case 'g':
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

func (z *inflater) unbrotli(dst, src []byte) ([]byte, error) {
	z.source.Reset(src)
	if z.brotli == nil {
		z.brotli = brotli.NewReader(&z.source)
	} else if err := z.brotli.Reset(&z.source); err != nil {
		return dst, err
	}
	dst, err := z.readAll(dst, z.brotli)
	if err != nil || len(dst) > 16*maxReused {
		// It may hold a large window, or input that it has not used.
		z.brotli = nil
	}
	return dst, err
}

func (z *inflater) unzstd(dst, src []byte) (_ []byte, err error) {
	z.source.Reset(src)
	if z.zstd == nil {
		// With a concurrency of 1 it starts no goroutine, and so needs no closing.
		z.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderLowmem(true))
	}
	if err == nil {
		err = z.zstd.Reset(&z.source)
	}
	if err == nil {
		dst, err = z.readAll(dst, z.zstd)
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = ErrTooLarge
	}
	return dst, err
}

// unframe appends a gRPC body with its messages decompressed. It is not ok if that cannot be done.
func (z *inflater) unframe(dst, src []byte, layer byte) (_ []byte, ok bool, err error) {
	var plain []byte
	for len(src) > 0 {
		flags, content, rest, ok := view.NextFrame(src)
		if ok && flags&view.FrameCompressed != 0 {
			if layer == 0 {
				return dst, false, nil
			}
			plain, err = z.inflate(plain, content, layer)
			content, ok = plain, err == nil
		}
		if errors.Is(err, ErrTooLarge) || len(dst)+len(content) > MaxKept {
			return dst, false, ErrTooLarge
		} else if !ok {
			return dst, false, nil
		}
		dst = binary.BigEndian.AppendUint32(append(dst, flags&^view.FrameCompressed), uint32(len(content)))
		dst, src = append(dst, content...), rest
	}
	return dst, true, nil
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
