package rt

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	redialPause = 250 * time.Millisecond
	sendTimeout = 5 * time.Second
	openPath    = 0x200000 // O_PATH
)

// link is a watcher's connection to the gateway. What is sent while there is none is dropped.
type link struct {
	folder, build string
	rerun         func(Rerun) Answer
	dialled       time.Time

	mu       sync.Mutex
	socket   *os.File
	writer   *bufio.Writer
	declared map[int]bool
}

func (l *link) connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.socket != nil
}

// dial goes by way of the folder's descriptor if its path is longer than a socket's may be.
func (l *link) dial() (*os.File, error) {
	path := l.folder + "/socket"
	if len(path) > 100 {
		folder, err := syscall.Open(l.folder, openPath|syscall.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		defer syscall.Close(folder)
		path = fmt.Sprintf("/proc/self/fd/%d/socket", folder)
	}
	descriptor, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Connect(descriptor, &syscall.SockaddrUnix{Name: path}); err != nil {
		_ = syscall.Close(descriptor)
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), path), nil
}

func (l *link) connect() {
	if l.connected() || time.Since(l.dialled) < redialPause {
		return
	}
	l.dialled = time.Now()
	socket, err := l.dial()
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.socket, l.writer, l.declared = socket, bufio.NewWriterSize(timed{socket}, 64<<10), map[int]bool{}
	l.write(Report{Hello: &Hello{Version: ReportVersion, Build: l.build}})
	go l.listen(socket)
}

// timed closes a socket that cannot be written to, which ends listen.
type timed struct{ *os.File }

func (t timed) Write(p []byte) (int, error) {
	_ = t.SetWriteDeadline(time.Now().Add(sendTimeout))
	n, err := t.File.Write(p)
	if err != nil {
		_ = t.Close()
	}
	return n, err
}

func (l *link) listen(socket *os.File) {
	lines := bufio.NewScanner(socket)
	lines.Buffer(nil, MaxReport)
	for lines.Scan() {
		var asked Rerun
		if json.Unmarshal(lines.Bytes(), &asked) == nil {
			l.send(Report{Reran: &Reran{Number: asked.Number, Go: l.rerun(asked)}})
			l.flush()
		}
	}
	_ = socket.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.socket = nil
}

func (l *link) write(r Report) {
	if line, err := json.Marshal(r); err == nil && len(line) < MaxReport {
		_, _ = l.writer.Write(append(line, '\n'))
	}
}

// declare sends a function's Declared once on each connection.
func (l *link) declare(id int, declared func() *Declared) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil && !l.declared[id] {
		l.declared[id] = true
		l.write(Report{Declared: declared()})
	}
}

func (l *link) send(r Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil && (r.Call == nil || l.declared[r.Call.ID]) && (r.Counts == nil || l.declared[r.Counts.ID]) {
		l.write(r)
	}
}

func (l *link) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil {
		_ = l.writer.Flush()
	}
}
