package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// priority is facility local0 with severity info.
	priority = 16*8 + 6
	// syslogTimeout bounds a connect or a write.
	syslogTimeout = 5 * time.Second
	// maxDatagram is the size at which a message is cut, and the default limit of rsyslog.
	maxDatagram = 8 << 10
)

// IsSyslog reports whether a place is meant as a syslog server, and not as a file.
func IsSyslog(place string) bool {
	return place == "syslog" || strings.HasPrefix(place, "syslog:") || strings.HasPrefix(place, "syslog+")
}

// ParseSyslog returns where a place such as syslog://HOST:PORT is, in the terms of net.Dial.
func ParseSyslog(place string) (network, address string, err error) {
	if place == "syslog" {
		if runtime.GOOS == "darwin" {
			return "unixgram", "/var/run/syslog", nil
		}
		return "unixgram", "/dev/log", nil
	}
	if path, ok := strings.CutPrefix(place, "syslog+unix:"); ok && strings.HasPrefix(path, "/") {
		return "unixgram", "/" + strings.TrimLeft(path, "/"), nil
	}
	if u, err := url.Parse(place); err == nil && u.Hostname() != "" && place == u.Scheme+"://"+u.Host {
		network = map[string]string{"syslog": "udp", "syslog+udp": "udp", "syslog+tcp": "tcp"}[u.Scheme]
		port := cmp.Or(u.Port(), "514")
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 && network != "" {
			return network, net.JoinHostPort(u.Hostname(), port), nil
		}
	}
	return "", "", fmt.Errorf("%q is none of syslog, syslog://HOST:PORT, syslog+tcp://HOST:PORT and syslog+unix:/PATH", place)
}

// syslog sends each line as a message. It connects when it first has one and again after a failure, so that a server
// that is down stops neither a start nor a reload.
type syslog struct {
	network, address string
	host             string
	conn             net.Conn
	messages         []byte
}

func newSyslog(place string) (*syslog, error) {
	network, address, err := ParseSyslog(place)
	host, _ := os.Hostname()
	return &syslog{network: network, address: address, host: cmp.Or(host, "-")}, err
}

// Write takes whole lines, and returns the size of those that it sent.
func (s *syslog) Write(lines []byte) (n int, err error) {
	kept := s.conn != nil
	n, err = s.send(lines)
	if err != nil && kept && !errors.Is(err, os.ErrDeadlineExceeded) { // the server may have been restarted
		var more int
		more, err = s.send(lines[n:])
		n += more
	}
	return n, err
}

func (s *syslog) send(lines []byte) (sent int, err error) {
	if err := s.connect(); err != nil {
		return 0, err
	}
	head, taken := s.head(), 0
	s.messages = s.messages[:0]
	for line := range bytes.Lines(lines) {
		s.messages, taken = append(append(s.messages, head...), line...), taken+len(line)
		if s.network != "tcp" && s.network != "unix" {
			s.messages = s.messages[:min(len(s.messages)-1, maxDatagram)]
		} else if len(s.messages) < batch && taken < len(lines) {
			continue // on a stream, line ends divide the messages (RFC 6587, section 3.4.2)
		}
		_ = s.conn.SetWriteDeadline(time.Now().Add(syslogTimeout))
		if _, err := s.conn.Write(s.messages); err != nil {
			_ = s.Close()
			return sent, err
		}
		s.messages, sent = s.messages[:0], taken
	}
	return sent, nil
}

func (s *syslog) connect() (err error) {
	if s.conn != nil {
		return nil
	}
	s.conn, err = net.DialTimeout(s.network, s.address, syslogTimeout)
	if s.network == "unixgram" && errors.Is(err, syscall.EPROTOTYPE) {
		s.network = "unix"
		return s.connect()
	}
	return err
}

// head is that of RFC 5424 for the network, and that of syslog(3) for a local socket, which journald expects.
func (s *syslog) head() string {
	if strings.HasPrefix(s.network, "unix") {
		return fmt.Sprintf("<%d>%s graft[%d]: ", priority, time.Now().Format(time.Stamp), os.Getpid())
	}
	return fmt.Sprintf("<%d>1 %s %s graft %d - - ", priority, time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), s.host, os.Getpid())
}

func (s *syslog) Close() (err error) {
	if s.conn != nil {
		err, s.conn = s.conn.Close(), nil
	}
	return err
}
