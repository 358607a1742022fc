// Package web is the part of a Tahoe-LAFS client's web API that reads immutable files: GET and HEAD of /uri/CAP.
package web

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/download"
	"graft/examples/tahoe/wire"
)

// maxReads bounds the reads under way, and so the memory. Further ones get 503.
const maxReads = 256

// Handler answers what it does not serve with 501, so that graft leaves it to Tahoe. It must be served by wire.Serve.
func Handler(grid *download.Grid) http.Handler {
	return &handler{grid, make(chan struct{}, maxReads)}
}

type handler struct {
	grid  *download.Grid
	reads chan struct{}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, ok := strings.CutPrefix(r.URL.Path, "/uri/")
	c, err := chk.ParseCap(text)
	if !ok || err != nil || r.URL.RawQuery != "" || r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.WriteHeader(http.StatusNotImplemented)
		return
	}
	from, to, status := parseRange(r.Header.Get("Range"), c.Size)
	if status == http.StatusNotImplemented || len(r.Header["Range"]) > 1 || len(r.Header["If-None-Match"]) > 1 {
		w.WriteHeader(http.StatusNotImplemented)
		return
	}
	header := w.Header()
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "no-referrer")
	if c.Needed > 0 && r.Method == http.MethodGet {
		tag := c.Index() + "-" // Tahoe's is not quoted
		header["ETag"] = []string{tag}
		if known := strings.Fields(r.Header.Get("If-None-Match")); slices.Contains(known, tag) || slices.Contains(known, "*") {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	header.Set("Accept-Ranges", "bytes")
	if status == http.StatusPartialContent {
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to-1, c.Size))
	}
	begun := false
	begin := func() {
		header.Set("Content-Type", "text/plain")
		header.Set("Content-Length", strconv.FormatInt(to-from, 10))
		w.WriteHeader(status)
		begun = true
	}
	if r.Method == http.MethodHead || from == to {
		begin()
		return
	}

	select {
	case h.reads <- struct{}{}:
		defer func() { <-h.reads }()
	default:
		refuse(w, http.StatusServiceUnavailable, "too many reads are under way")
		return
	}
	// The head waits for the first segment, so that a file that is gone gets its own status.
	err = h.grid.Read(r.Context(), c, from, to, func(piece []byte) error {
		if !begun {
			begin()
		}
		return wire.Write(w, r, piece)
	})
	if err == nil {
		return
	}
	if r.Context().Err() == nil {
		slog.Warn("a read failed", "index", c.Index(), "error", err)
	}
	switch {
	case begun:
		panic(http.ErrAbortHandler) // the client sees a body that is cut short
	case errors.Is(err, chk.ErrUnsupported):
		refuse(w, http.StatusNotImplemented, err.Error())
	case errors.Is(err, download.ErrGone):
		refuse(w, http.StatusGone, err.Error())
	default:
		refuse(w, http.StatusInternalServerError, err.Error())
	}
}

func refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Del("Content-Range")
	w.Header().Set("Content-Type", "text/plain;charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, why)
}

// parseRange returns the bytes that a Range field asks for. Tahoe has ways of its own with several ranges, malformed ones
// and those outside the file, so these are left to it.
func parseRange(text string, size int64) (from, to int64, status int) {
	if text == "" {
		return 0, size, http.StatusOK
	}
	text, ok := strings.CutPrefix(text, "bytes=")
	a, b, dash := strings.Cut(text, "-")
	first, errFirst := strconv.ParseUint(a, 10, 62)
	last, errLast := strconv.ParseUint(b, 10, 62)
	switch {
	case a == "" && errLast == nil:
		from, to = max(size-int64(last), 0), size
	case errFirst == nil && b == "":
		from, to = int64(first), size
	case errFirst == nil && errLast == nil:
		from, to = int64(first), min(int64(last)+1, size)
	}
	if !ok || !dash || from >= to {
		return 0, 0, http.StatusNotImplemented
	}
	return from, to, http.StatusPartialContent
}
