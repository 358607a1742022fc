//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The speed of a shared machine wanders by more than is being measured, so the servers take short turns. The load is made
// here, since wrk costs more for each request than nginx does.
const (
	turn           = 20 * time.Millisecond
	roundTurns     = 25 // of each server
	warmUpTurns    = 5
	connections    = 128
	returningUsers = 1000
	newUsers       = 1 << 63
	leastBusy      = 0.9 // of nginx's core, for nginx to be the bottleneck
)

// load is the connections to one server. Each has one request in flight during a turn.
type load struct {
	*server
	poller int
	files  []*os.File
	users  *rand.Rand
	among  uint64 // how many users there are
}

func newLoad(s *server, among uint64) (l *load, err error) {
	l = &load{server: s, among: among, users: rand.New(rand.NewPCG(1, 2))}
	l.poller, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	for len(l.files) < connections && err == nil {
		err = l.connect()
	}
	return l, err
}

func (l *load) connect() error {
	c, err := net.Dial("tcp", l.addr)
	if err != nil {
		return err
	}
	defer c.Close()
	socket := -1
	raw, _ := c.(*net.TCPConn).SyscallConn()
	if failure := raw.Control(func(own uintptr) { socket, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); cmp.Or(failure, err) != nil {
		return cmp.Or(failure, err)
	}
	_ = unix.SetNonblock(socket, false) // which keeps it out of Go's poller
	l.files = append(l.files, os.NewFile(uintptr(socket), ""))
	return unix.EpollCtl(l.poller, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(socket)})
}

func (l *load) close() {
	for _, f := range l.files {
		f.Close()
	}
	unix.Close(l.poller)
}

// transfer is read or write, unknown to Go's scheduler.
func transfer(call, socket uintptr, data []byte) ([]byte, error) {
	n, _, errno := unix.RawSyscall(call, socket, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return nil, errno
	}
	return data[:n], nil
}

// ask sends a random user, who is of age three times in four, and Norwegian as often.
func (l *load) ask(socket uintptr, room []byte) error {
	n := (l.users.Uint64N(l.among) + 1) * 0x9e3779b97f4a7c15
	_, err := transfer(unix.SYS_WRITE, socket, fmt.Appendf(room[:0], "GET /?user=user-%d&country=%s&age=%d HTTP/1.1\r\nHost: localhost\r\n\r\n",
		uint32(n), [...]string{"NO", "NO", "NO", "SE"}[n>>32%4], 2+n>>34%64))
	return err
}

// takeTurn returns the number of answers, once the last has come.
func (l *load) takeTurn() (answers int, err error) {
	room, events, end := make([]byte, 1024), make([]unix.EpollEvent, connections), time.Now().Add(turn)
	for _, f := range l.files {
		err = cmp.Or(err, l.ask(f.Fd(), room))
	}
	for waiting := len(l.files); waiting > 0 && err == nil; {
		// The load never sleeps. nginx would pay to wake it, as no server does for a client across a network, and the
		// slower one would pay more often.
		n, failure := unix.EpollWait(l.poller, events, 0)
		if time.Since(end) > 10*time.Second {
			return 0, errors.Join(failure, errors.New("nginx has stopped answering"))
		} else if n <= 0 {
			continue
		}
		more := time.Now().Before(end)
		for _, event := range events[:n] {
			reply, failure := transfer(unix.SYS_READ, uintptr(event.Fd), room)
			if !bytes.HasPrefix(reply, []byte("HTTP/1.1 200")) || !bytes.HasSuffix(reply, []byte(answer)) && !bytes.HasSuffix(reply, []byte(usualAnswer)) {
				return 0, errors.Join(failure, fmt.Errorf("nginx answered %q", reply))
			}
			if answers++; more {
				err = cmp.Or(err, l.ask(uintptr(event.Fd), room))
			} else {
				waiting--
			}
		}
	}
	return answers, err
}

// round returns the requests a second of the fixed server and of the one with the module, and the share of its core that each
// used. All of a server's CPU counts, even what it uses outside its turns. The servers are new, since one process of a program
// can be some percent slower than the next for as long as it lives.
func round(start func(flagged bool) (*server, error), among uint64) (rates, busy [2]float64, err error) {
	var loads [2]*load
	for i := range loads {
		s, err := start(i == 1)
		if err != nil {
			return rates, busy, err
		}
		defer s.stop()
		loads[i], err = newLoad(s, among)
		defer loads[i].close()
		for n := 0; n < warmUpTurns && err == nil; n++ {
			_, err = loads[i].takeTurn()
		}
		if err != nil {
			return rates, busy, err
		}
	}
	var ran [2]time.Duration
	before := [2]time.Duration{loads[0].cpuTime(), loads[1].cpuTime()}
	for n := 0; n < 2*roundTurns && err == nil; n++ {
		var answers int
		i, began := n%2, time.Now()
		answers, err = loads[i].takeTurn()
		rates[i], ran[i] = rates[i]+float64(answers), ran[i]+time.Since(began)
	}
	for i, l := range loads {
		rates[i], busy[i] = rates[i]/ran[i].Seconds(), float64(l.cpuTime()-before[i])/float64(ran[i])
	}
	return rates, busy, err
}

func compare(ctx context.Context, start func(flagged bool) (*server, error), core int, among uint64, rounds int) (err error) {
	runtime.LockOSThread() // for good, since it is moved to one core
	var only unix.CPUSet
	only.Set(core)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return err
	}
	var rates, busy [2][]float64
	var ratios, costs []float64
	for range rounds {
		rate, share, err := round(start, among)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for i := range rate {
			rates[i], busy[i] = append(rates[i], rate[i]), append(busy[i], share[i])
		}
		ratios, costs = append(ratios, rate[1]/rate[0]), append(costs, 1e9*(share[1]/rate[1]-share[0]/rate[0]))
	}
	fmt.Printf("nginx: %.0f requests/s with the module at %.0f%% of its core, and %.0f with a fixed return at %.0f%%; %.0f ns more CPU a request\n",
		median(rates[1]), 100*median(busy[1]), median(rates[0]), 100*median(busy[0]), median(costs))
	if among == returningUsers {
		err = judge("nginx with 1,000 returning users, against a fixed return", ratios, leastNginx)
	} else {
		describe("nginx with a new user in each request, against a fixed return", ratios)
		fmt.Println()
	}
	if min(median(busy[0]), median(busy[1])) < leastBusy {
		return errors.Join(err, errors.New("nginx was not the bottleneck, so its ratio shows nothing"))
	}
	return err
}
