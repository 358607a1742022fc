package h1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"graft/internal/message"
)

// reference is a message as net/http reads it.
type reference struct {
	err     error
	start   string // the method and target, or the status
	header  http.Header
	body    string
	trailer http.Header
	rest    int
}

func readReference(input []byte, response bool) (ref reference) {
	source := bytes.NewReader(input)
	buffered := bufio.NewReaderSize(source, 4096)
	var body io.ReadCloser
	var trailer *http.Header
	if response {
		resp, err := http.ReadResponse(buffered, nil)
		if err != nil {
			return reference{err: err}
		}
		defer resp.Body.Close()
		ref.start, ref.header, body, trailer = fmt.Sprint(resp.StatusCode), resp.Header, resp.Body, &resp.Trailer
	} else {
		req, err := http.ReadRequest(buffered)
		if err != nil {
			return reference{err: err}
		}
		ref.start, ref.header, body, trailer = req.Method+" "+req.RequestURI, req.Header, req.Body, &req.Trailer
	}
	content, err := io.ReadAll(body)
	ref.err, ref.body, ref.trailer, ref.rest = err, string(content), *trailer, source.Len()+buffered.Buffered()
	return ref
}

// The two parsers differ on purpose only in ways that cannot change where a message ends.
var (
	// netHTTPStricter are its complaints about what a proxy passes on: it decodes targets and Trailer fields, allows no
	// control bytes in values, compares repeated lengths as text, and bounds chunk lines and trailers more tightly.
	netHTTPStricter = regexp.MustCompile(`^parse |bad trailer key|multiple Content-Length|chunk length too large|` +
		`too much non-data|line too long|suspiciously long trailer|malformed MIME header line: "[^:]+:.*\\(x|[abfv])`)
	// unseen are the fields that net/http consumes or adds.
	unseen = []string{"Host", "Content-Length", "Trailer", "Cache-Control", "Te"}
)

func sameFields(ours message.Header, theirs http.Header) error {
	values := http.Header{}
	for _, f := range ours {
		values.Add(string(f.Name), string(f.Value))
	}
	squeeze := func(list []string) string { return strings.Join(strings.Fields(strings.Join(list, " | ")), " ") }
	for name, list := range values {
		if !slices.Contains(unseen, name) && squeeze(list) != squeeze(theirs[name]) {
			return fmt.Errorf("%s is %q, and %q for net/http", name, list, theirs[name])
		}
	}
	return nil
}

// hold checks one input: how it arrives makes no difference, net/http frames it as we do, and what we send on is read
// by both parsers as the same message. It reports whether the input was accepted.
func hold(t *testing.T, input []byte, response bool) bool {
	t.Helper()
	read := func(input []byte, step int, stalls bool) (string, message.Header, relayed) {
		if response {
			resp, out := relayResponse(input, step, stalls)
			return fmt.Sprint(resp.Status), resp.Header, out
		}
		req, out := relayRequest(input, step, stalls)
		return string(req.Method) + " " + string(req.Target), req.Header, out
	}
	start, header, whole := read(input, len(input), false)
	for _, step := range []int{1, 7} {
		if _, _, split := read(input, step, step == 7); (split.err == nil) != (whole.err == nil) || whole.err == nil && split != whole {
			t.Fatalf("%q\nwhole: %+v\nin pieces of %d: %+v", input, whole, step, split)
		}
	}
	if whole.err != nil {
		return false
	}

	agree := func(what string, text []byte, rest int) {
		t.Helper()
		ref := readReference(text, response)
		if ref.err != nil {
			if !netHTTPStricter.MatchString(ref.err.Error()) {
				t.Fatalf("%s %q: net/http says: %v", what, text, ref.err)
			}
			return
		}
		err := sameFields(header, ref.header)
		if ref.start != start && !strings.Contains(ref.start, "://") || ref.body != whole.body || ref.rest != rest {
			err = fmt.Errorf("we read %q %q with %d left, and net/http %+v", start, whole.body, rest, ref)
		}
		if err != nil {
			t.Fatalf("%s %q: %v", what, text, err)
		}
	}
	if !response {
		agree("the input", bytes.TrimLeft(input, "\r\n"), whole.rest)
	} else if !mended.Match(input) {
		agree("the input", input, whole.rest)
	}
	agree("the output", []byte(whole.encoded), 0)

	// The gateway supplies the Host that HTTP/1.0 may leave out, and a 101 is given a Connection field of its own.
	if _, _, twice := read([]byte(whole.encoded), len(whole.encoded), false); twice.encoded != whole.encoded && !errors.Is(twice.err, errHost) {
		t.Fatalf("%q\nsent on as %q\nand then as %+v", input, whole.encoded, twice)
	}
	return true
}

// mended are the responses that we repair and net/http does not: a space before a colon, and chunks in HTTP/1.0.
var mended = regexp.MustCompile(`(?is)[ \t]:|^HTTP/1\.0.*transfer-encoding`)

var requestSeeds = []string{
	"GET /a%2Fb?c HTTP/1.1\r\nHost: h\r\nx-zED:  1 \r\nx-zED: 2\r\n\r\nGET",
	"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\nExpect: 100-continue\r\n\r\nabcdef",
	"PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\nTrailer: A\r\n\r\n3;a=b\r\nabc\r\n0\r\nA: b\r\n\r\nGET",
	"GET http://h:1?a HTTP/1.0\nConnection: keep-alive, A\nA: b\nTE: gzip, trailers\n\n",
	"OPTIONS * HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
}

var responseSeeds = []string{
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a\r\nset-cookie: b\r\n\r\nokHTTP",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\nHTTP",
	"HTTP/1.0 500\nA: b\n c\nConnection: close\n\nuntil the end",
	"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\nHTTP",
	"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP",
}

func FuzzRequest(f *testing.F)  { fuzz(f, requestSeeds, false) }
func FuzzResponse(f *testing.F) { fuzz(f, responseSeeds, true) }

func fuzz(f *testing.F, seeds []string, response bool) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) { hold(t, input, response) })
}

// TestMutations is a quick, seeded run of the fuzz targets, on edits that bear on framing.
func TestMutations(t *testing.T) {
	insertions := []string{"\r", "\n", "\r\n", " ", "\t", ":", ",", ";", "0", "1", "f", "-", "+", "\x00", "\x0b", "\xff",
		"Content-Length: 1\r\n", "Transfer-Encoding: chunked\r\n", "Connection: Content-Length\r\n", "Host: b\r\n", "0\r\n\r\n"}

	for response, seeds := range map[bool][]string{false: requestSeeds, true: responseSeeds} {
		random, accepted := rand.New(rand.NewPCG(1, 2)), 0
		for _, seed := range seeds {
			if !hold(t, []byte(seed), response) {
				t.Errorf("%q was refused", seed)
			}
			for range 1500 {
				text := seed
				for range 1 + random.IntN(3) {
					at := random.IntN(len(text))
					if random.IntN(2) == 0 {
						at += strings.IndexByte(text[at:], '\n') + 1
					}
					text = text[:at] + insertions[random.IntN(len(insertions))] + text[min(at+random.IntN(2), len(text)):]
				}
				if hold(t, []byte(text), response) {
					accepted++
				}
			}
		}
		if accepted < 500 {
			t.Errorf("only %d edited messages were accepted, so little was compared", accepted)
		}
	}
}
