//go:build bulk

package limits

import (
	"bytes"
	wire "encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"graft/internal/testrig"
)

func TestLargeStreams(t *testing.T) {
	const size = 512 * mb
	echo := testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Content-Type", "application/octet-stream")
		if r.ContentLength == 0 {
			r.Body = io.NopCloser(io.LimitReader(rand.NewChaCha8([32]byte{}), size))
		}
		_, _ = io.Copy(w, r.Body)
	})
	g := start(t, "upstreams: {u: [%q], v: [%[1]q]}\nroutes: [{to: u, effect: none, migration: m}]\nmigrations: {m: {to: v, timeout: 1m}}", echo)
	want := crc32.NewIEEE()
	_, _ = io.CopyN(want, rand.NewChaCha8([32]byte{}), size)
	for _, client := range []*http.Client{client, newHTTP2Client(t)} {
		for outcome, body := range map[string]io.Reader{"equal": nil, "too_large": io.LimitReader(rand.NewChaCha8([32]byte{}), size)} {
			got := crc32.NewIEEE()
			if compared := g.compared(func() {
				response, err := client.Post("http://"+g.Listen[0], "", body)
				testrig.Must(t, err)
				defer response.Body.Close()
				_, err = io.Copy(got, response.Body)
				testrig.Must(t, err)
			}); compared != outcome || got.Sum32() != want.Sum32() {
				t.Errorf("%s, not %s, with the checksum %x, not %x", compared, outcome, got.Sum32(), want.Sum32())
			}
		}
	}
	g.wantPeak(80)
}

func frame(flags byte, message string) string {
	return string(wire.BigEndian.AppendUint32([]byte{flags}, uint32(len(message)))) + message
}

// Each body has as many values as fit, which is the most that a format can cost. The two sides differ in their last.
func TestLargeFormats(t *testing.T) {
	for name, f := range map[string]struct{ contentType, begin, each, legacy, port, deeper string }{
		"JSON":         {asJSON, "[", "0,", "1]", "2]", "["},
		"JSON objects": {asJSON, "[", `{"a":0},`, "1]", "2]", `{"a":`},
		"JSON members": {asJSON, "{", `"a":0,`, `"b":1}`, `"b":2}`, ""},
		"JSON Lines":   {"application/x-ndjson", "", "0\n", "1", "2", "["},
		"XML":          {"text/xml", "<r>", "<a/>", "1</r>", "2</r>", "<a>"},
		"HTML":         {"text/html", "", "<p>", "1", "2", "<b>"},
		"form":         {"application/x-www-form-urlencoded", "", "a&", "b=1", "b=2", ""},
		"CBOR":         {"application/cbor", "\x9f", "\x00", "\x01\xff", "\x02\xff", "\x81"},
		"protobuf":     {"application/protobuf", "", "\x08\x00", "\x10\x01", "\x10\x02", "\x0b"},
		"gRPC":         {"application/grpc", "", frame(0, ""), frame(0, "\x08\x01"), frame(0, "\x08\x02"), ""},
		"text":         {"text/plain", "", "\n", "1", "2", ""},
		"bytes":        {"image/png", "", "\x00", "1", "2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := startShadow(t)
			try := func(what, legacy, port string, want ...string) {
				began := time.Now()
				got := s.compare(answers{f.contentType, "", legacy, port})
				if t.Logf("%s: %s in %.1f s", what, got, time.Since(began).Seconds()); !strings.Contains(strings.Join(want, " "), got) {
					t.Errorf("want one of %v", want)
				}
			}
			values := 1 // in each
			if name == "JSON objects" || name == "gRPC" {
				values = 2
			}
			body := f.begin + strings.Repeat(f.each, 499_990/values)
			try("the most values", body+f.legacy, body+f.port, "mismatch")
			body = f.begin + strings.Repeat(f.each, (4*mb-20)/len(f.each))
			try("the most bytes", body+f.legacy, body+f.port, "too_large", "mismatch")
			body = f.begin + strings.Repeat(f.each, 40*mb/len(f.each))
			try("ten times that", body+f.legacy, body+f.port, "too_large", "mismatch")
			try("ten times that, and the same", body+f.legacy, body+f.legacy, "equal")
			if f.deeper != "" {
				body = strings.Repeat(f.deeper, (4*mb-20)/len(f.deeper))
				try("nested throughout", body+f.legacy, body+f.port, "too_large", "mismatch")
			}
			s.wantPeak(256)
		})
	}
}

func TestLargeBombs(t *testing.T) {
	s := startShadow(t)
	squeeze := func(open func(io.Writer) io.WriteCloser) string {
		var out bytes.Buffer
		w, zeros := open(&out), make([]byte, mb)
		for range 256 {
			_, _ = w.Write(zeros)
		}
		testrig.Must(t, w.Close())
		return out.String()
	}
	bomb := strings.Repeat(gzipped(string(make([]byte, 16*mb))), 64)
	for coding, body := range map[string]string{
		"gzip": bomb, "gzip, gzip": gzipped(strings.Repeat(bomb, 10)),
		"deflate": squeeze(func(w io.Writer) io.WriteCloser { z, _ := flate.NewWriter(w, flate.BestSpeed); return z }),
		"br": squeeze(func(w io.Writer) io.WriteCloser {
			return brotli.NewWriterOptions(w, brotli.WriterOptions{Quality: 1, LGWin: 24})
		}),
		"zstd": squeeze(func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
	} {
		if got := s.compare(answers{asJSON, coding, body, body + body}); got != "too_large" {
			t.Errorf("%s: %s", coding, got)
		}
	}
	s.wantPeak(160)
}

// A large configuration has about 500 routes, and a large datafile about 500 flags.
func TestLargeConfigurationAndDatafile(t *testing.T) {
	const count = 5000
	datafile, flags := filepath.Join(t.TempDir(), "flags.yaml"), []byte("flags:\n")
	var routes, migrations []byte
	for i := range count {
		flags = fmt.Appendf(flags, "  f%d: {variables: {text: hello}, rules: [{when: {country: NO, age: {ge: 18}}}, {users: [ann, u%[1]d]}]}\n", i)
		routes = fmt.Appendf(routes, "  - {path: \"/r%d/{id}\", to: legacy, migration: m%d}\n", i, i/10)
		if i%10 == 0 {
			migrations = fmt.Appendf(migrations, "  m%d: {to: port, start: 100%%, key: \"header:X-User\", flag: f%d}\n", i/10, i)
		}
	}
	testrig.Must(t, os.WriteFile(datafile, flags, 0o600))
	began := time.Now()
	g := start(t, "upstreams: {legacy: [%q], port: [%q]}\nflags: {datafile: %q}\nroutes:\n%smigrations:\n%s",
		says(t, "legacy"), says(t, "port"), datafile, routes, migrations)
	t.Logf("it served after %.1f s", time.Since(began).Seconds())
	for user, want := range map[string]string{"u4990": "200 port", "u0": "200 legacy"} {
		if got := g.do("GET", "/r4999/7", "", "X-User", user); got != want {
			t.Errorf("%s got %q, not %q", user, got, want)
		}
	}
	if status := g.run("status"); !strings.Contains(status, "m499") {
		t.Errorf("the status is %.300s", status)
	}
	g.wantPeak(256)
}

// A large package has about 200 exported names.
func TestLargePackage(t *testing.T) {
	const types = 400
	r, source := newRig(t, usualCap), []byte("package big\n")
	for i := range types {
		source = fmt.Appendf(source, `
type Value%[1]d struct { Name string; Counts []int }
type Object%[1]d struct { n int }
const Number%[1]d = %[1]d
func Open%[1]d(v Value%[1]d) (*Object%[1]d, error) { return &Object%[1]d{len(v.Counts) + %[1]d}, nil }
func (o *Object%[1]d) Value(name string) Value%[1]d { return Value%[1]d{name, []int{o.n}} }
`, i)
	}
	r.write("big.go", string(source))
	r.write("go.mod", "module big\n\ngo 1.24\n")
	build(t, r.dir, r.graft, "bind", ".", "--lang", "c,perl,python", "-o", "out")
	for _, args := range [][]string{
		{"python3", "-c", `import big; print(big.open399({"counts": [7]}).value("a").counts[0], end="")`},
		{"perl", "-MBig", "-e", `print Big::open399({counts => [7]})->value("a")->{counts}[0]`},
	} {
		host := r.command(args[0], args[1:]...)
		host.Env = append(host.Env, "PYTHONPATH=out/python", "PERL5LIB=out/perl/lib")
		if output, err := host.CombinedOutput(); string(output) != "400" {
			t.Errorf("%s: %s (%v)", args[0], output, err)
		}
	}
}
