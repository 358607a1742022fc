package sock

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

const afterHeader = "\x16\x03\x01 and so on"

func readHeader(header string) (client netip.AddrPort, rest string, err error) {
	r := strings.NewReader(header + afterHeader)
	client, err = ReadProxyHeader(r)
	left, _ := io.ReadAll(r)
	return client, string(left), err
}

func TestProxyHeaderIsReadExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		v6 := random.IntN(2)
		raw := make([]byte, 4+12*v6)
		for i := range raw {
			raw[i] = byte(random.Uint32() >> random.IntN(32))
		}
		ip, _ := netip.AddrFromSlice(raw)
		want := netip.AddrPortFrom(ip, uint16(random.Uint32()))
		block := string(raw) + string(raw) + string([]byte{byte(want.Port() >> 8), byte(want.Port()), 0, 80}) + strings.Repeat("x", random.IntN(300))
		for _, header := range []string{
			fmt.Sprintf("PROXY TCP%d %s %s %d 80\r\n", 4+2*v6, ip, ip, want.Port()),
			proxySignature + string([]byte{0x21, byte(0x11 + 0x10*v6), byte(len(block) >> 8), byte(len(block))}) + block,
		} {
			if got, rest, err := readHeader(header); got != want || rest != afterHeader || err != nil {
				t.Fatalf("%q: %v, %q, %v", header, got, rest, err)
			}
		}
	}
}

func TestBadProxyHeaders(t *testing.T) {
	for _, header := range []string{
		"GET / HTTP/1.1\r\n", "PROXY TCP4 1.2.3.4\r\n", "PROXY TCP6 1.2.3.4 1.2.3.4 1 2\r\n", "PROXY TCP4 1.2.3.4 1.2.3.4 65536 2\r\n",
		"PROXY UNKNOWN " + strings.Repeat("x", 100) + "\r\n", proxySignature + "\x11\x11\x00\x0c", proxySignature + "\x21\x21\x00\x0c",
	} {
		if client, _, err := readHeader(header); err == nil {
			t.Errorf("%q gave %v", header, client)
		}
	}
}

func FuzzProxyHeader(f *testing.F) {
	f.Add("PROXY TCP4 1.2.3.4 5.6.7.8 1 2\r\n")
	f.Add(proxySignature + "\x21\x11\x00\x0dabcdefghijklm")
	f.Fuzz(func(t *testing.T, text string) {
		client, rest, err := readHeader(text)
		if err != nil {
			return
		}
		// What was read is a whole header, whatever follows it.
		header := strings.TrimSuffix(text+afterHeader, rest)
		if again, rest, err := readHeader(header); again != client || rest != afterHeader || err != nil {
			t.Errorf("%q: %v, then %v with %q left: %v", header, client, again, rest, err)
		}
	})
}
