package h1

import (
	"errors"
	"strings"
	"testing"

	"graft/internal/message"
)

func TestLimitsFromBothSides(t *testing.T) {
	const start, chunked = "GET / HTTP/1.1\r\nHost: h\r\n", "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
	pad := func(before, after string, size int) string {
		return before + strings.Repeat("a", size-len(before)-len(after)) + after
	}
	for name, c := range map[string]struct {
		make  func(n int) string
		limit int
		err   error
	}{
		"line":    {func(n int) string { return pad("GET /", " HTTP/1.1\r\n", n) + "Host: h\r\n\r\n" }, MaxLine, errLineTooLong},
		"head":    {func(n int) string { return pad(start+"A: ", "\r\n\r\n", n) }, MaxHead, errHeadTooLarge},
		"fields":  {func(n int) string { return start + strings.Repeat("A: b\r\n", n-1) + "\r\n" }, MaxFields, errTooManyFields},
		"trailer": {func(n int) string { return chunked + "0\r\n" + pad("A: ", "\r\n\r\n", n) }, MaxHead, errHeadTooLarge},
		"chunk":   {func(n int) string { return chunked + pad("0;", "\r", n) + "\n\r\n" }, maxChunkLine, errChunk},
		"options": {func(n int) string { return start + "Connection: " + strings.Repeat("a,", n) + "\r\n\r\n" }, maxOptions, errField},
	} {
		for _, step := range []int{1000, 1 << 20} {
			if _, out := relayRequest([]byte(c.make(c.limit)), step, false); out.err != nil {
				t.Errorf("%s at its limit: %v", name, out.err)
			}
			if _, out := relayRequest([]byte(c.make(c.limit+1)), step, false); !errors.Is(out.err, c.err) {
				t.Errorf("%s past its limit: got %v, want %v", name, out.err, c.err)
			}
		}
	}
}

func TestPiecesOfEverySizeAreFramed(t *testing.T) {
	var out sink
	var w Writer
	w.Reset(&out)
	w.WriteResponse(&message.Response{Status: 200, Length: message.Unknown}, new(message.Request), false)
	var want strings.Builder
	for _, size := range []int{0, 1, 16 << 10, 5, 16<<10 - 40, 16<<10 - 39, 8000, 8000, 8000, 100 << 10, 0, 2} {
		piece := strings.Repeat(string(rune('a'+size%26)), size)
		want.WriteString(piece)
		if err := w.Write([]byte(piece)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.End(nil); err != nil {
		t.Fatal(err)
	}
	if ref := readReference(out.Bytes(), true); ref.err != nil || ref.body != want.String() || ref.rest != 0 {
		t.Errorf("net/http read %d bytes of %d, with %d left: %v", len(ref.body), want.Len(), ref.rest, ref.err)
	}
}

func BenchmarkRequest(b *testing.B) {
	input := []byte("GET /users/17/orders?page=2 HTTP/1.1\r\nHost: shop.example.com\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64)\r\n" +
		"Accept: text/html,application/xhtml+xml\r\nAccept-Language: en\r\nAccept-Encoding: gzip, br\r\nCookie: a=b; user=17\r\n" +
		"Connection: keep-alive\r\n\r\n")
	var r Reader
	var req message.Request
	in := &trickle{step: len(input)}
	r.Reset(in)
	b.ReportAllocs()
	for b.Loop() {
		in.rest = input
		if err := r.ReadRequest(&req); err != nil {
			b.Fatal(err)
		}
	}
}
