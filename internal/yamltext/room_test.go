package yamltext

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/iotest"

	"go.yaml.in/yaml/v4"
)

func values(n *yaml.Node) int64 {
	all := int64(1)
	for _, child := range n.Content {
		all += values(child)
	}
	return all
}

func TestTheCensusIsCloseAndNeverLow(t *testing.T) {
	long := strings.Repeat("a: [b, c], ", 50)
	for _, text := range []string{
		"a: b\nc:\n  - d\n  - e: f\n    g:\n", "- - a\n  - b\n-\n", "? a\n? b\n", "a: b\rc: d\re: f\u2028g: h",
		"{a, b, c: d, e}", "[a: b, c: d, [e], {}]", `{"a":1,"b":[2,{"c":"\"","d":"\\"}],"e":3}`, "--- [a, b,\n c, d]",
		"a: it's\nb: [c, d, e]\nf: it's", "a: ['it''s', b#c, d, e]", "a: [b, 5\" nail, c, d, 6\" nail]", "a: &x [b, c, d]\ne: !!seq [*x, *x]",
		"a: \"b\n  c\"\nd: [e, f, g]", "a: b\n  {c\nd: e\nf: g\nh: i", "- a: |\n  b: [c, d, e]\n", "a: |\n   b\nc: [d, e, f]", "a: b | c\nd: [e, f]",
		"a: '" + long + "'", `a: "` + long + `"`, "a: b # " + long, strings.Repeat("# "+long+"\n", 50) + "a: b",
		"a: >-\n  " + long + "\n\n    " + long + "\nb: c", "- |\n  " + long, "a: " + strings.Repeat("b, [c] ", 50),
	} {
		root, err := parse([]byte(text), 0)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if got, want := count([]byte(text)).values, values(root); got < want || got > want+3 {
			t.Errorf("%.80q: counted %d values of %d", text, got, want)
		}
	}
}

// leave sets Go's limit so that a reading has about so many bytes.
func leave(t *testing.T, bytes int64) {
	held := make([]byte, 2*overdraft)
	runtime.GC()
	before := debug.SetMemoryLimit(inUse() + bytes - overdraft)
	t.Cleanup(func() {
		debug.SetMemoryLimit(before)
		runtime.KeepAlive(held)
	})
}

func refused(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "too large for the memory cap")
}

func TestWhatWouldNotFitIsRefused(t *testing.T) {
	leave(t, 20*mb)
	laughs := "a: &a [" + strings.Repeat("b, ", 1000) + "]\nc: [" + strings.Repeat("*a, ", 1000) + "]"
	for text, want := range map[string]bool{
		strings.Repeat("- a\n", 20_000): false, strings.Repeat("- a\n", 200_000): true, "a: b #" + strings.Repeat("- a ", 200_000): false, laughs: true,
	} {
		if _, err := Parse([]byte(text), 100); refused(err) != want || !want && err != nil {
			t.Errorf("%.20q, of %d bytes: %v", text, len(text), err)
		}
	}
	var meter Meter
	var kept [][]byte
	for len(kept) < 100 && meter.Spend(mb) {
		kept = append(kept, make([]byte, mb))
	}
	if len(kept) < 10 || len(kept) > 25 || !refused(meter.Err) {
		t.Errorf("after %d MB: %v", len(kept), meter.Err)
	}
}

func TestAnOrdinaryFileNeedsNoRoom(t *testing.T) {
	leave(t, 0)
	if small, large := Fits(trifle), Fits(2*trifle); small != nil || !refused(large) {
		t.Errorf("got %v, and %v", small, large)
	}
}

func TestReadStopsOnePastTheMost(t *testing.T) {
	const most = 128 << 10
	for _, size := range []int{0, most/2 - 1, most / 2, most, most + 1, 2 * most} {
		text := bytes.Repeat([]byte("abc"), size)[:size]
		if got, err := Read(iotest.DataErrReader(bytes.NewReader(text)), most); err != nil || !bytes.Equal(got, text[:min(size, most+1)]) {
			t.Errorf("of %d bytes, got %d: %v", size, len(got), err)
		}
	}
}
