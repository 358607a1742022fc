package sock

import (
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
// free; the caller then copies.
func Splice(dst, src *Conn, n int64) (moved int64, readErr, writeErr error) {
	for moved < n {
		if _, err := src.begin(&src.in, true); err != nil {
			return moved, err, nil
		}
		p, ok := takePipe()
		if !ok {
			src.end(&src.in, unix.EINTR, false)
			break
		}
		held, errno := splice(p.write, src.fd, int(min(n-moved, 1<<30)))
		// A short splice can mean a full pipe, so only EAGAIN shows that src is drained.
		src.end(&src.in, errno, false)
		if readErr = failure("splice", errno); errno == 0 && held == 0 {
			readErr = io.ErrUnexpectedEOF
		}
		writeErr = dst.empty(p, held)
		returnPipe(p, writeErr == nil)
		if readErr != nil || writeErr != nil {
			break
		}
		moved += int64(held)
	}
	return moved, readErr, writeErr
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
