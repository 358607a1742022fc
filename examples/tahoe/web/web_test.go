package web

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/download"
	"graft/examples/tahoe/storage"
	"graft/examples/tahoe/wire"
)

// rig is a client and its storage nodes, which hold shares that Tahoe wrote.
type rig struct {
	*testing.T
	identity tls.Certificate
	client   *http.Client
	cap      string
	plain    []byte
	nodes    []*storage.Node
	patience time.Duration
	url      string
	// padding follows each share. With enough of it a share is not fetched at once, and its blocks are streamed.
	padding int
}

// streamed is enough padding, and no whole number of leases.
const streamed = 10_000

func newRig(t *testing.T) *rig {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	lender := httptest.NewTLSServer(nil) // for its certificate
	t.Cleanup(lender.Close)
	r := &rig{T: t, identity: lender.TLS.Certificates[0], client: lender.Client(), patience: time.Minute}
	r.cap, r.plain = string(r.load("cap")), r.load("plain")
	return r
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) load(name any) []byte {
	data, err := os.ReadFile(fmt.Sprint("../testdata/", name))
	r.must(err)
	return data
}

func (r *rig) serve(h http.Handler) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	go func() { _ = wire.Serve(r.Context(), l, r.identity, h) }() // a failure shows in the reads
	return l.Addr().String()
}

// server holds some shares. A negative number is that share with a wrong bit in its fourth block.
func (r *rig) server(numbers ...int) http.Handler {
	c, err := chk.ParseCap(r.cap)
	r.must(err)
	s := &storage.Server{Shares: r.TempDir(), Swissnum: "sesame"}
	folder := filepath.Join(s.Shares, c.Index()[:2], c.Index())
	r.must(os.MkdirAll(folder, 0o700))
	for _, n := range numbers {
		share := r.load(max(n, -n))
		if n < 0 {
			share[48+3*32] ^= 1
		}
		share = append(share, make([]byte, r.padding)...)
		r.must(os.WriteFile(filepath.Join(folder, fmt.Sprint(max(n, -n))), share, 0o600))
	}
	return s
}

func (r *rig) add(h http.Handler) *rig { return r.addAs(h, storage.Pin(r.identity.Leaf), "sesame") }

func (r *rig) addAs(h http.Handler, pin, swissnum string) *rig {
	node, err := storage.NewNode(fmt.Sprintf("pb://%s@%s/%s#v=1", pin, r.serve(h), swissnum))
	r.must(err)
	r.nodes = append(r.nodes, node)
	return r
}

func (r *rig) get(suffix, part string) (status int, body []byte, err error) {
	if r.url == "" {
		r.url = "https://" + r.serve(Handler(download.NewGrid(r.nodes, r.patience))) + "/uri/"
	}
	req, err := http.NewRequest(http.MethodGet, r.url+r.cap+suffix, nil)
	if r.must(err); part != "" {
		req.Header.Set("Range", part)
	}
	resp, err := r.client.Do(req)
	r.must(err)
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

func (r *rig) reads() {
	r.Helper()
	if status, body, err := r.get("", ""); status != http.StatusOK || err != nil || !bytes.Equal(body, r.plain) {
		r.Errorf("got %d, %v: %q", status, err, body)
	}
}

func TestAnyRangeFromAnyThreeShares(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 8 {
		r, numbers := newRig(t), random.Perm(10)[:3]
		r.padding = i % 2 * streamed
		r.add(r.server(numbers[0])).add(r.server(numbers[1:]...)).reads()
		for range 20 {
			first := random.IntN(len(r.plain))
			last := first + random.IntN(300)
			status, body, err := r.get("", fmt.Sprintf("bytes=%d-%d", first, last))
			if status != http.StatusPartialContent || err != nil || !bytes.Equal(body, r.plain[first:min(last+1, len(r.plain))]) {
				t.Fatalf("%d-%d from %v: got %d, %v: %q", first, last, numbers, status, err, body)
			}
		}
	}
}

func TestACorruptShareIsReplacedMidway(t *testing.T) {
	// The lowest numbers are tried first.
	for _, numbers := range [][]int{{0, -1, 2, 9}, {0, -1, -2, -3, 4, 5}, {-5, 6, 7, 8}} {
		for _, padding := range []int{0, streamed} {
			r := newRig(t)
			r.padding = padding
			r.add(r.server(numbers...)).reads()
		}
	}
	r := newRig(t)
	r.add(r.server(0, -1, 2)).add(r.server(1)).reads()
}

func TestAReadIsCutShortBeforeAWrongByte(t *testing.T) {
	r := newRig(t)
	_, body, err := r.add(r.server(0, -1, 2)).get("", "")
	if !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Equal(body, r.plain[:3*96]) {
		t.Errorf("got %v after %q", err, body)
	}
}

func TestAStreamThatEndsEarlyIsTakenUpAgain(t *testing.T) {
	r := newRig(t)
	r.padding = streamed
	holder := r.server(1, 5, 9)
	var cut atomic.Int32
	r.add(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		const blocksBegin, blocksEnd, twoAndABit = 36, 232, 70
		var first, last int
		if n, _ := fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-%d", &first, &last); n == 2 && first >= blocksBegin && last < blocksEnd {
			req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, min(last, first+twoAndABit)))
			cut.Add(1)
		}
		holder.ServeHTTP(w, req)
	})).reads()
	if cut.Load() != 9 {
		t.Errorf("%d streams were opened, want three for each share", cut.Load())
	}
}

func TestFailuresAreLoggedWithoutSecrets(t *testing.T) {
	r := newRig(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	r.must(err)
	defer log.Close()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	r.add(r.server(0, -1, 2)).addAs(r.server(3), "another", "sesame").addAs(r.server(4), storage.Pin(r.identity.Leaf), "sesame2")
	_, body, _ := r.get("", "bytes=300-")
	text, err := os.ReadFile(log.Name())
	r.must(err)
	for part, wanted := range map[string]bool{
		"corrupt in block 3": true, "not the one in its NURL": true, "answered 401": true, "a read failed": true,
		strings.Split(r.cap, ":")[2]: false, "sesame": false, "c2VzYW1l": false,
	} {
		if strings.Contains(string(text)+string(body), part) != wanted {
			t.Errorf("%q should be there: %t, in %s%s", part, wanted, text, body)
		}
	}
}

func TestOnlyTheRightKeyAndSecretGetShares(t *testing.T) {
	r := newRig(t)
	r.addAs(r.server(0, 1, 2), "another", "sesame").addAs(r.server(0, 1, 2), storage.Pin(r.identity.Leaf), "wrong")
	if status, body, _ := r.get("", ""); status != http.StatusGone {
		t.Errorf("got %d: %s", status, body)
	}
}

func TestSilentNodesArePassedOver(t *testing.T) {
	r := newRig(t)
	r.patience = 2 * time.Second
	holder := r.server(0, 7, 8, 9)
	r.add(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }))
	r.add(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasSuffix(req.URL.Path, "/0") { // which is tried first
			<-req.Context().Done()
			return
		}
		holder.ServeHTTP(w, req)
	}))
	r.reads()
}

func TestTheRestIsLeftToTahoe(t *testing.T) {
	r := newRig(t)
	for _, c := range [][2]string{{"?t=json"}, {"/child"}, {"", "bytes=0-1,5-6"}, {"", "bytes=5-2"}, {"", "bytes=9999-"}, {"", "bytes=-0"}, {"", "lines=1-2"}} {
		if status, _, _ := r.get(c[0], c[1]); status != http.StatusNotImplemented {
			t.Errorf("%q: got %d", c, status)
		}
	}
	r = newRig(t)
	r.add(r.server(0, 1, 2)).cap += "0" // ten times the size
	if status, body, _ := r.get("", ""); status != http.StatusNotImplemented {
		t.Errorf("a capability with other numbers than its file's got %d: %s", status, body)
	}
}

func FuzzRange(f *testing.F) {
	f.Add("bytes=1-2", uint32(5))
	f.Add("bytes=-9", uint32(0))
	f.Fuzz(func(t *testing.T, text string, size uint32) {
		if from, to, _ := parseRange(text, int64(size)); from < 0 || from > to || to > int64(size) {
			t.Errorf("%q of %d gives %d to %d", text, size, from, to)
		}
	})
}
