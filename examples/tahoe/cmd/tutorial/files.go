package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

// file is one on the grid. Its content is worked out from its seed, so any part can be checked and none is kept.
type file struct {
	seed uint64
	size int64
	cap  string
}

func newFile(size int64) *file { return &file{seed: rand.Uint64(), size: size} }

// ReadAt implements io.ReaderAt, without an end. Each word is a mix of its position and the seed.
func (f *file) ReadAt(p []byte, at int64) (int, error) {
	var word [8]byte
	for rest := p; len(rest) > 0; {
		x := (uint64(at/8) + f.seed) * 0x9e3779b97f4a7c15
		binary.LittleEndian.PutUint64(word[:], (x^x>>29)*0xbf58476d1ce4e5b9^x>>32)
		n := copy(rest, word[at%8:])
		rest, at = rest[n:], at+int64(n)
	}
	return len(p), nil
}

func (t *tutorial) request(method, address, target string) *http.Request {
	return get(http.NewRequestWithContext(t.ctx, method, "https://"+address+target, nil))
}

func (t *tutorial) fetch(r *http.Request) (status int, body string) {
	resp := get(t.http.Do(r))
	defer resp.Body.Close()
	return resp.StatusCode, string(get(io.ReadAll(resp.Body)))
}

// upload stores a file through a client, and returns its capability.
func (t *tutorial) upload(address, query string, f *file) string {
	r := t.request(http.MethodPut, address, "/uri"+query)
	if r.ContentLength = f.size; f.size > 0 {
		r.Body = io.NopCloser(io.NewSectionReader(f, 0, f.size))
	}
	status, body := t.fetch(r)
	claim(status == http.StatusOK && strings.HasPrefix(body, "URI:"), "an upload of %d bytes got %d: %s", f.size, status, body)
	return body
}

// store uploads a new file through the plain client.
func (t *tutorial) store(size int64) *file {
	f := newFile(size)
	f.cap = t.upload(t.connected(t.client), "", f)
	return f
}

// segmentSize is that of a large file. Tahoe rounds it up to a multiple of 3.
func (t *tutorial) segmentSize() int64 { return (cmp.Or(t.segment, 1<<20) + 2) / 3 * 3 }

// corpus returns files of the sizes that are special to Tahoe, with the largest last. Up to 55 bytes fit in a capability.
func (t *tutorial) corpus() []*file {
	if t.stored == nil {
		began, segment := time.Now(), t.segmentSize()
		for _, size := range []int64{0, 1, 55, 56, 1000, 4097, segment / 3, segment - 1, segment, segment + 1, 2 * segment, 5*segment + 17, t.largest} {
			t.stored = append(t.stored, t.store(size))
		}
		t.say("Python stored %d files, from empty to %s, in %.0f s.", len(t.stored), megabytes(t.largest), time.Since(began).Seconds())
	}
	return t.stored
}

func megabytes(n int64) string { return fmt.Sprintf("%.3g MB", float64(n)/1e6) }

var errWrongByte = errors.New("a wrong byte was sent")

// statusError is an answer with a status that was not wanted.
type statusError int

func (e statusError) Error() string { return fmt.Sprint("status ", int(e)) }

// read fetches a whole file, and checks every byte that comes.
func (t *tutorial) read(address string, f *file) error { return t.readPart(address, f, "", 0, f.size) }

// readRange does the same with a Range.
func (t *tutorial) readRange(address string, f *file, from, to int64) error {
	return t.readPart(address, f, fmt.Sprintf("bytes=%d-%d", from, to-1), from, to)
}

func (t *tutorial) readPart(address string, f *file, field string, from, to int64) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reading bytes %d to %d of %d: %w", from, to, f.size, err)
		}
	}()
	r, want := t.request(http.MethodGet, address, "/uri/"+f.cap), http.StatusOK
	if field != "" {
		r.Header.Set("Range", field)
		want = http.StatusPartialContent
	}
	resp, err := t.http.Do(r)
	if err != nil {
		return errors.Unwrap(err) // without the URL
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		return statusError(resp.StatusCode)
	}
	got, right := make([]byte, 32<<10), make([]byte, 32<<10)
	for at := from; ; {
		n, err := resp.Body.Read(got)
		_, _ = f.ReadAt(right[:n], at)
		switch at += int64(n); {
		case at > to || !bytes.Equal(got[:n], right[:n]):
			return errWrongByte
		case errors.Is(err, io.EOF) && at == to:
			return nil
		case err != nil:
			return err
		}
	}
}
