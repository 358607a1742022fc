// Package storage is both ends of the reads of immutable shares in Tahoe-LAFS's storage protocol, which is specified in
// its http-storage-node-protocol.
package storage

import (
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/wire"
)

const (
	prefix   = "/storage/v1/immutable/"
	cborType = "application/cbor"
	setTag   = 258
)

// On disk, a share comes after a version, a length and a count of leases, of 4 bytes each. Those leases follow it.
const (
	containerHeader = 12
	leaseSize       = 72
)

func authorization(swissnum string) string {
	return "Tahoe-LAFS " + base64.StdEncoding.EncodeToString([]byte(swissnum))
}

// Server reads the shares in a Tahoe node's folder. That node goes on writing them: it renames each into place when it is
// whole. Any other request gets 501, so that graft leaves it to that node. It must be served by wire.Serve.
type Server struct {
	// Shares is the node's storage/shares folder.
	Shares string
	// Swissnum is the secret that clients must bring.
	Swissnum string
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rest, ok := strings.CutPrefix(r.URL.Path, prefix)
	index, name, _ := strings.Cut(rest, "/")
	_, isShare := shareNumber(name)
	isList := name == "shares" && (r.Header.Get("Accept") == cborType || r.Header["Accept"] == nil)
	var err error
	switch {
	case !ok || r.Method != http.MethodGet || !chk.IsIndex(index) || !isShare && !isList || !plain(r.Header):
		w.WriteHeader(http.StatusNotImplemented)
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(authorization(s.Swissnum))) != 1:
		w.Header()["Content-Type"] = nil
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, "Wrong Authorization header")
	case isShare:
		err = read(w, r, filepath.Join(s.Shares, index[:2], index, name))
	default:
		err = list(w, filepath.Join(s.Shares, index[:2], index))
	}
	if err != nil {
		slog.Error("cannot read", "index", index, "share", name, "error", err)
		w.WriteHeader(http.StatusInternalServerError)
	}
}

var plainRanges = regexp.MustCompile(`^bytes=(\d{0,18}-\d{0,18},?)+$`)

// plain reports whether a request's fields are as a reader sends them. Tahoe has ways of its own with the rest: it takes
// "Bytes= 0 - 3" for a range, and gives 400 for an upload's secret or for credentials that are not text.
func plain(h http.Header) bool {
	ranges := h["Range"]
	return (ranges == nil || len(ranges) == 1 && plainRanges.MatchString(ranges[0])) &&
		h["X-Tahoe-Authorization"] == nil && utf8.ValidString(h.Get("Authorization"))
}

func shareNumber(name string) (int, bool) {
	n, err := strconv.ParseUint(name, 10, 8)
	return int(n), err == nil && strconv.Itoa(int(n)) == name
}

func list(w http.ResponseWriter, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	numbers := []int{}
	for _, entry := range entries {
		if n, ok := shareNumber(entry.Name()); ok {
			numbers = append(numbers, n)
		}
	}
	body, err := cbor.Marshal(cbor.Tag{Number: setTag, Content: numbers})
	if err == nil {
		w.Header().Set("Content-Type", cborType)
		_, _ = w.Write(body)
	}
	return err
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// read returns an error only while nothing has been sent.
func read(w http.ResponseWriter, r *http.Request, path string) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		w.WriteHeader(http.StatusNotFound)
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	end, err := shareSize(file)
	if err != nil {
		return err
	}
	at, status := int64(0), http.StatusOK
	if text := r.Header.Get("Range"); text != "" {
		first, last, ok := parseRange(text)
		if at, end, status = first, min(end-1, last)+1, http.StatusPartialContent; !ok {
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return nil
		} else if at >= end {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/*", at, end-1))
	}
	w.Header().Set("Content-Length", strconv.FormatInt(end-at, 10))
	w.WriteHeader(status)
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	for at < end {
		piece := buffer[:min(end-at, int64(len(buffer)))]
		if _, err := file.ReadAt(piece, containerHeader+at); err != nil {
			slog.Error("cannot read on", "path", path, "error", err)
			panic(http.ErrAbortHandler)
		}
		if wire.Write(w, r, piece) != nil {
			panic(http.ErrAbortHandler)
		}
		at += int64(len(piece))
	}
	return nil
}

// shareSize is what the leases leave of the file, since the header's 4 bytes cannot hold the length of every share.
// Tahoe adds a lease and its count in two writes, though, and between them that length keeps the lease from being sent.
func shareSize(file *os.File) (int64, error) {
	var header [containerHeader]byte
	if _, err := file.ReadAt(header[:], 0); err != nil {
		return 0, fmt.Errorf("%s has no header: %w", file.Name(), err)
	}
	end, err := file.Seek(0, io.SeekEnd)
	size := end - containerHeader - leaseSize*int64(binary.BigEndian.Uint32(header[8:]))
	length := int64(binary.BigEndian.Uint32(header[4:]))
	if leases := end - containerHeader - length; length < math.MaxUint32 && leases >= 0 && leases%leaseSize == 0 {
		size = length
	}
	if version := binary.BigEndian.Uint32(header[:]); err == nil && (version != 1 && version != 2 || size < 0) {
		err = fmt.Errorf("%s is not an immutable share", file.Name())
	}
	return size, err
}

// parseRange reads the only form that the protocol has: one range, with both its ends.
func parseRange(text string) (first, last int64, ok bool) {
	text, ok = strings.CutPrefix(text, "bytes=")
	from, to, _ := strings.Cut(text, "-")
	a, errA := strconv.ParseUint(from, 10, 63)
	b, errB := strconv.ParseUint(to, 10, 63)
	return int64(a), int64(b), ok && errA == nil && errB == nil && a <= b
}
