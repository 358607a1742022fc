package sock

import (
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// A pipe is held only while it has data in it, so few are needed. Together they stay within the 64 MB of pipes
// that Linux allows an ordinary user by default.
const (
	maxPipes = 64
	pipeSize = 512 << 10
)

type pipe struct{ read, write int }

var pipes struct {
	sync.Mutex
	free []pipe
	open int
}

// Splice moves up to n bytes from src to dst inside the kernel. It stops early, with no error, when no pipe is
// free, src has been read ahead or either end has TLS; the caller then copies.
//
// If any bytes are at hand they leave in one packet with those that start holds back, and
// start is always flushed before src is waited for.
func Splice(dst, src *Conn, n int64, start Flusher) (moved int64, readErr, writeErr error) {
	for dst.tls == nil && src.tls == nil && moved < n && readErr == nil && writeErr == nil {
		var p pipe
		var held int
		if p, held, readErr = src.fill(n-moved, start == nil); errors.Is(readErr, errNoPipe) {
			return moved, nil, nil
		}
		if start != nil {
			dst.more = held > 0
			writeErr = start.Flush()
			dst.more, start = false, nil
		}
		if held == 0 {
			continue
		}
		if writeErr == nil {
			writeErr = dst.empty(p, held)
		}
		if returnPipe(p, writeErr == nil); writeErr == nil {
			moved += int64(held)
		}
	}
	return moved, readErr, writeErr
}

var errNoPipe = errors.New("a pipe cannot be used")

// fill moves up to n bytes into a pipe, which is the caller's if it holds any.
func (c *Conn) fill(n int64, block bool) (p pipe, held int, err error) {
	if ok, err := c.begin(&c.in, block); !ok {
		return p, 0, err
	}
	c.mu.Lock()
	ok := c.ahead.slot == nil
	c.brief = false
	c.mu.Unlock()
	if ok {
		p, ok = takePipe()
	}
	if !ok {
		c.end(&c.in, unix.EINTR, false)
		return p, 0, errNoPipe
	}
	held, errno := splice(p.write, c.fd, int(min(n, 1<<30)))
	// A short splice can mean a full pipe, so only EAGAIN shows that the socket is drained.
	c.end(&c.in, errno, false)
	if held > 0 {
		return p, held, nil
	}
	if returnPipe(p, true); errno == 0 {
		return p, 0, io.ErrUnexpectedEOF
	}
	return p, 0, failure("splice", errno)
}

func (c *Conn) empty(p pipe, held int) error {
	for held > 0 {
		if _, err := c.begin(&c.out, true); err != nil {
			return err
		}
		n, errno := splice(c.fd, p.read, held)
		c.end(&c.out, errno, false)
		if err := failure("splice", errno); err != nil {
			return err
		}
		held -= n
	}
	return nil
}

func splice(to, from, n int) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(n),
		unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK))
}

func takePipe() (pipe, bool) {
	pipes.Lock()
	defer pipes.Unlock()
	if last := len(pipes.free) - 1; last >= 0 {
		p := pipes.free[last]
		pipes.free = pipes.free[:last]
		return p, true
	}
	var fds [2]int
	if pipes.open == maxPipes || unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return pipe{}, false
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller pipe works too
	pipes.open++
	return pipe{fds[0], fds[1]}, true
}

// returnPipe keeps an empty pipe. Any other holds one client's bytes, which the next must never get.
func returnPipe(p pipe, empty bool) {
	pipes.Lock()
	defer pipes.Unlock()
	if empty {
		pipes.free = append(pipes.free, p)
		return
	}
	_, _ = unix.Close(p.read), unix.Close(p.write)
	pipes.open--
}
