package registry

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// readFrames returns a line for each frame, and then the error.
func readFrames(from io.Reader) (all []string) {
	for r := newFrames(from); ; {
		f, err := r.next()
		if err != nil {
			return append(all, err.Error())
		}
		all = append(all, fmt.Sprintf("%d|%s|%s|%s", f.kind, f.subject, f.reply, f.payload))
	}
}

var framings = map[string][]string{
	"INFO {}\r\nPING\r\n+OK\r\nPONG\r\n":         {"0|||{}\r\n", "2|||", "4|||", "3|||", "EOF"},
	"MSG a 1 0\r\n\r\nMSG\tb  1 c 2\r\n\r\n\r\n": {"1|a||", "1|b|c|\r\n", "EOF"},
	"-ERR 'Stale Connection'\r\n":                {"5|||Stale Connection", "EOF"},
	"MSG a 1 5\r\nabc":                           {"EOF"},
	"MSG a 1 -1\r\n":                             {`"a 1 -1\r\n" is not the head of a NATS message`},
	"MSG a 1 b 1 2\r\n":                          {`"a 1 b 1 2\r\n" is not the head of a NATS message`},
	"MSG a 1 99999999999\r\n":                    {`"a 1 99999999999\r\n" is not the head of a NATS message`},
	"HTTP/1.1 400\r\n":                           {`"HTTP/1.1 400\r\n" is not the protocol of NATS`},
}

func TestFrames(t *testing.T) {
	for text, want := range framings {
		equal(t, text, readFrames(strings.NewReader(text)), want)
	}
	equal(t, "an endless line", readFrames(strings.NewReader(strings.Repeat("x", 2*frameBuffer))), []string{"bufio: buffer full"})
}

func TestMessagesOfAnySizeKeepTheirBounds(t *testing.T) {
	sizes := rapid.SampledFrom([]int{0, 1, 900, 60_000, MaxMessage, MaxMessage + 1, 2 * frameBuffer})
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []int
		for i, size := range rapid.SliceOfN(sizes, 1, 4).Draw(t, "sizes") {
			stream = fmt.Appendf(stream, "MSG s%d 1 %d\r\n%s\r\n", i, size, bytes.Repeat([]byte{'\n'}, size))
			want = append(want, min(size, MaxMessage+1))
		}
		r := newFrames(iotest.HalfReader(bytes.NewReader(stream)))
		for i, size := range want {
			f, err := r.next()
			if err != nil || string(f.subject) != fmt.Sprint("s", i) || len(f.payload) != size || bytes.Count(f.payload, []byte{'\n'}) != size {
				t.Fatalf("message %d: %q, %d bytes (%v)", i, f.subject, len(f.payload), err)
			}
		}
	})
}

func TestRefreshAllocatesNothing(t *testing.T) {
	r, payload := new(Registry), platformMessage(1)
	r.init(Settings{})
	in := newFrames(bytes.NewReader(bytes.Repeat(fmt.Appendf(nil, "MSG router.register 1 %d\r\n%s\r\n", len(payload), payload), 101)))
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		f, _ := in.next()
		r.handle(nil, &f, nil)
	}), 0.0)
	equal(t, "refreshes", r.stats.Registers, uint64(101))
}

// FuzzFrames holds that what is read does not depend on how it arrives.
func FuzzFrames(f *testing.F) {
	for text := range framings {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		equal(t, "a byte at a time", readFrames(iotest.OneByteReader(bytes.NewReader(stream))), readFrames(bytes.NewReader(stream)))
	})
}
