package sock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"strings"
)

// The PROXY protocol, as in HAProxy's proxy-protocol.txt.
const (
	proxyShortest  = len("PROXY UNKNOWN\r\n")
	proxyLongestV1 = 107
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
)

var errProxyHeader = errors.New("the connection does not start with a valid PROXY header")

// ReadProxyHeader reads a header of either version and not a byte more. It returns the client that the header names, or
// the zero value if it names none, as that of a load balancer's own health check does not.
func ReadProxyHeader(r io.Reader) (netip.AddrPort, error) {
	header := make([]byte, proxyShortest, proxyLongestV1+1)
	if _, err := io.ReadFull(r, header); err != nil {
		return netip.AddrPort{}, err
	}
	switch {
	case bytes.HasPrefix(header, []byte(proxySignature)):
		return readProxyV2(r, header)
	case bytes.HasPrefix(header, []byte("PROXY ")):
		return readProxyV1(r, header)
	}
	return netip.AddrPort{}, errProxyHeader
}

func readProxyV1(r io.Reader, line []byte) (none netip.AddrPort, err error) {
	for !bytes.HasSuffix(line, []byte("\r\n")) {
		more := 2 // at least the line's end is still to come
		if line[len(line)-1] == '\r' {
			more = 1
		}
		if len(line)+more > proxyLongestV1 {
			return none, errProxyHeader
		}
		line = line[:len(line)+more]
		if _, err := io.ReadFull(r, line[len(line)-more:]); err != nil {
			return none, err
		}
	}
	words := strings.Split(string(line[:len(line)-2]), " ")
	if words[1] == "UNKNOWN" {
		return none, nil
	}
	if len(words) != 6 {
		return none, errProxyHeader
	}
	ip, ipErr := netip.ParseAddr(words[2])
	port, portErr := strconv.ParseUint(words[4], 10, 16)
	if ipErr != nil || portErr != nil || ip.Zone() != "" || words[1] != map[bool]string{true: "TCP4", false: "TCP6"}[ip.Is4()] {
		return none, errProxyHeader
	}
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), nil
}

func readProxyV2(r io.Reader, header []byte) (none netip.AddrPort, err error) {
	const local, proxied, inet, inet6 = 0x20, 0x21, 1, 2
	header = header[:proxyShortest+1]
	if _, err := io.ReadFull(r, header[proxyShortest:]); err != nil {
		return none, err
	}
	command, family, length := header[12], header[13]>>4, int(binary.BigEndian.Uint16(header[14:]))
	size := map[byte]int{inet: 4, inet6: 16}[family] // of one address
	if command == local {
		size = 0
	} else if command != proxied || size > 0 && length < 2*size+4 {
		return none, errProxyHeader
	}
	block := header[:min(length, 2*size+4)]
	if _, err := io.ReadFull(r, block); err != nil {
		return none, err
	}
	if _, err := io.CopyN(io.Discard, r, int64(length-len(block))); err != nil || size == 0 {
		return none, err
	}
	ip, _ := netip.AddrFromSlice(block[:size])
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(block[2*size:])), nil
}
