package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func soon() time.Time { return time.Now().Add(20 * time.Second) }

func open(t *testing.T, place string, stdout io.Writer) *Log {
	l := new(Log)
	must(t, l.Open(place, stdout))
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func TestEveryLineIsWrittenOrCounted(t *testing.T) {
	r, w := io.Pipe()
	l, line := open(t, "stdout", w), append(bytes.Repeat([]byte("a"), 9999), '\n')
	const lines = 3 * maxUnwritten / 10000
	for range lines {
		l.Add(line)
	}
	read := make(chan int64)
	go func() {
		n, _ := io.Copy(io.Discard, r)
		read <- n
	}()
	must(t, errors.Join(l.Close(), w.Close()))
	dropped, cause := l.Dropped()
	if written := <-read / 10000; dropped == 0 || written+int64(dropped) != lines || !errors.Is(cause, ErrBlocked) {
		t.Errorf("%d written and %d dropped of %d: %v", written, dropped, lines, cause)
	}
}

func TestPlaceThatCannotBeOpenedLeavesTheOldOne(t *testing.T) {
	dir := t.TempDir()
	l := open(t, filepath.Join(dir, "log"), nil)
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for _, place := range []string{"none/log", "pipe"} {
		if l.Open(filepath.Join(dir, place), nil) == nil {
			t.Error(place, " was opened")
		}
	}
	l.Add([]byte("one\n"))
	must(t, l.Close())
	if text, _ := os.ReadFile(filepath.Join(dir, "log")); string(text) != "one\n" {
		t.Errorf("the file: %q", text)
	}
}

func TestBlockedPlaceCanBeLeft(t *testing.T) {
	r, w := io.Pipe()
	defer r.Close()
	l, file := open(t, "stdout", w), filepath.Join(t.TempDir(), "log")
	l.Add([]byte("one\n"))
	_, err := r.Read(make([]byte, 1)) // the rest of that write now waits
	must(t, err)
	must(t, l.Open(file, nil))
	l.Add([]byte("two\n"))
	must(t, l.Close())
	if text, _ := os.ReadFile(file); string(text) != "two\n" {
		t.Errorf("the file: %q", text)
	}
}

func TestLinesStayWholeInASharedPipe(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	must(t, r.SetDeadline(soon()))
	const lines = 5000
	for _, letter := range []string{"a", "b"} {
		// Each has a descriptor of its own, as two processes would.
		fd, err := syscall.Dup(int(w.Fd()))
		must(t, err)
		own := os.NewFile(uintptr(fd), letter)
		t.Cleanup(func() { _ = own.Close() })
		l := open(t, "stdout", own)
		for range lines {
			l.Add(append(bytes.Repeat([]byte(letter), 199), '\n'))
		}
	}
	defer r.Close()
	must(t, w.Close())
	for read, i := bufio.NewReader(r), 0; i < 2*lines; i++ {
		line, err := read.ReadBytes('\n')
		if err != nil || len(line) != 200 || bytes.Count(line, line[:1]) != 199 {
			t.Fatalf("line %d: %q (%v)", i, line, err)
		}
	}
}

const networkHead = `^<134>1 \d{4}-\S+Z \S+ graft \d+ - - `

func TestSyslogByDatagram(t *testing.T) {
	dir, err := os.MkdirTemp("", "log") // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	for _, c := range []struct{ network, address, scheme, head string }{
		{"udp", "127.0.0.1:0", "syslog://", networkHead},
		{"unixgram", filepath.Join(dir, "s"), "syslog+unix:", `^<134>\w{3} [ \d]\d \d\d:\d\d:\d\d graft\[\d+\]: `},
	} {
		server, err := net.ListenPacket(c.network, c.address)
		must(t, err)
		defer server.Close()
		must(t, server.SetDeadline(soon()))
		l := open(t, c.scheme+server.LocalAddr().String(), nil)
		l.Add(append(bytes.Repeat([]byte("a"), 70000), '\n'))
		l.Add([]byte("two\n"))
		for _, want := range []string{"a+$", "two$"} {
			message := make([]byte, 2*maxDatagram)
			n, _, err := server.ReadFrom(message)
			if err != nil || n > maxDatagram || !regexp.MustCompile(c.head+want).Match(message[:n]) {
				t.Errorf("%s: %.200q (%v)", c.network, message[:n], err)
			}
		}
	}
}

func TestSyslogByTCPConnectsAgain(t *testing.T) {
	server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer server.Close()
	l := open(t, "syslog+tcp://"+server.Addr().String(), nil)
	for connections, end := 0, soon(); connections < 2; {
		l.Add([]byte("one\n"))
		must(t, server.SetDeadline(time.Now().Add(interval)))
		c, err := server.Accept()
		if err != nil && time.Now().Before(end) {
			continue
		}
		must(t, err)
		must(t, c.SetDeadline(end))
		if line, err := bufio.NewReader(c).ReadString('\n'); !regexp.MustCompile(networkHead + "one\n$").MatchString(line) {
			t.Errorf("%q (%v)", line, err)
		}
		must(t, c.Close())
		connections++
	}
}

func TestSyslogThatIsDownCountsItsLines(t *testing.T) {
	l := open(t, "syslog+unix:"+filepath.Join(t.TempDir(), "none"), nil)
	l.Add([]byte("one\n"))
	l.Add([]byte("two\n"))
	must(t, l.Close())
	if dropped, cause := l.Dropped(); dropped != 2 || cause == nil {
		t.Error(dropped, cause)
	}
}

func TestParseSyslog(t *testing.T) {
	for place, want := range map[string]string{
		"syslog://logs": "udp logs:514", "syslog+tcp://[::1]:601": "tcp [::1]:601", "syslog+unix:///run/s": "unixgram /run/s",
		"syslog://": " ", "syslog://logs:0": " ", "syslog://logs/x": " ", "syslog+tls://logs": " ", "syslog+unix:s": " ",
	} {
		if network, address, err := ParseSyslog(place); network+" "+address != want || (err != nil) != (want == " ") {
			t.Errorf("%s: %s %s (%v)", place, network, address, err)
		}
	}
}
