package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Address is where a server listens: a host and port, or the path of a Unix socket.
type Address struct {
	Host string
	Port uint16
	Path string
	TLS  bool
	// Name is what the server's certificate must be for; "" is Host.
	Name string
	// HTTP2 is spoken from the first byte in clear text, and is offered by ALPN over TLS.
	HTTP2 bool
}

// ParseAddress reads "http://host:port", "https://host:port", "host:port" or "unix:/path".
func ParseAddress(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok {
		if strings.HasPrefix(path, "///") {
			path = path[2:]
		}
		if path == "" {
			return Address{}, errors.New("unix: needs the path of a socket, as in unix:/run/app.sock")
		}
		return Address{Path: path}, nil
	}
	full := text
	if !strings.Contains(text, "://") {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	switch {
	case strings.Contains(text, "@"):
		return Address{}, errors.New("a server's address cannot hold a user or password")
	case err != nil || u.Hostname() == "" || strings.Trim(u.Hostname(), "0123456789") == "":
		return Address{}, fmt.Errorf("%q is not a server: write http://HOST:PORT or unix:/PATH", text)
	case u.Scheme != "http" && u.Scheme != "https":
		return Address{}, fmt.Errorf("server %q: only http://, https:// and unix: are supported", text)
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return Address{}, fmt.Errorf("server %q cannot have a path: it gets the path that the client sent", text)
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return Address{}, fmt.Errorf("server %q: the port must be from 1 to 65535", text)
	}
	return Address{Host: u.Hostname(), Port: uint16(port), TLS: u.Scheme == "https"}, nil
}

func (a Address) String() string {
	if a.Path != "" {
		return "unix:" + a.Path
	}
	scheme := "http://"
	if a.TLS {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}
