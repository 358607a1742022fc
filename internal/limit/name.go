package limit

import (
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxName is the length of the longest e-mail address. An application may cut a longer name short too.
const maxName = 254

// Fold returns what the spellings of an account's name have in common: they may differ in case, in Unicode's compatible
// forms, in spaces, and in characters that cannot be seen. Text that is not UTF-8 is taken to be Latin-1.
func Fold(name string) string {
	if !utf8.ValidString(name) {
		var letters []rune
		for _, b := range []byte(name) {
			letters = append(letters, rune(b))
		}
		name = string(letters)
	}
	name, _, _ = strings.Cut(strings.TrimLeft(name, "\x00"), "\x00") // as code in C would
	name = strings.Map(func(r rune) rune {
		if !unicode.IsSpace(r) && unicode.In(r, unicode.Cc, unicode.Cf) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r)) // the dotless i is an i to whoever compares in upper case
	}, norm.NFKC.String(name))
	name = strings.Join(strings.Fields(norm.NFKC.String(cases.Fold().String(name))), " ")
	if len(name) > maxName {
		name = strings.TrimSpace(strings.ToValidUTF8(name[:maxName], ""))
	}
	return name
}

// Network returns the address that stands for a caller's. That of IPv6 is its /64, since a caller has all of it.
func Network(address netip.Addr) netip.Addr {
	if address = address.Unmap(); address.Is6() {
		network, _ := address.Prefix(64)
		return network.Addr()
	}
	return address
}
