package rt

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

// The parts and flags of a record; see kit/core/trial.c.
const (
	partArguments = iota
	partUnfitArguments
	partGoReply
	partLegacyResults
	partUnfitResults
	partLegacyRaised
	partLegacyFailed
)

const (
	flagGoAnswered = 1 << iota
	flagCompared
	flagFellBack
)

var views = [...]string{"", "first", "count", "none"}

// record is what a host noted of one call.
type record struct {
	Trial
	library    *Library
	compared   bool
	converting time.Duration // the caller's part of the crossing

	arguments, results, reply *message
	status                    uint32
}

// try runs f on a message, and returns its refusal as an error.
func (l *Library) try(m message, f func(*Call)) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
		}
	}()
	f(&Call{library: l, in: m, inline: true})
	return nil
}

func (c *Call) message() *message {
	m := new(message)
	m.data, _ = c.view()
	for n, _ := c.count(); n > 0; n-- {
		blob, _ := c.view()
		m.blobs = append(m.blobs, blob)
	}
	return m
}

func (l *Library) readRecord(data []byte) (*record, error) {
	r := &record{library: l}
	return r, l.try(message{data: data}, func(c *Call) {
		r.ID, r.Period = int(c.get32()), c.get32()
		head := c.take(8)
		r.GoAnswered, r.compared, r.FellBack, r.Form.View = head[0]&flagGoAnswered != 0, head[0]&flagCompared != 0, head[0]&flagFellBack != 0, views[head[1]]
		legacy, port := &Answer{Took: c.Int()}, &Answer{Took: c.Int()}
		r.converting, r.Key = time.Duration(c.Int()), c.Bytes()
		for len(c.in.data) > 0 {
			switch c.take(1)[0] {
			case partArguments:
				r.arguments = c.message()
			case partUnfitArguments:
				r.Go, port.Unfit = port, c.Text()
			case partGoReply:
				r.Go, r.reply, r.status = port, c.message(), c.get32()
			case partLegacyResults:
				r.Legacy, r.results = legacy, c.message()
			case partUnfitResults:
				r.Legacy, legacy.Unfit = legacy, c.Text()
			case partLegacyRaised:
				r.Legacy, legacy.Exception, r.Form.Raises = legacy, &Exception{c.Text(), c.Text()}, c.Text()
			case partLegacyFailed:
				r.Legacy, legacy.Exception, r.Form.Textless = legacy, new(Exception), true
			default:
				malformed()
			}
		}
		if r.compared && (r.Legacy == nil || r.Go == nil && r.arguments == nil) {
			malformed()
		}
	})
}

// awaitsGo reports whether Go has yet to be run.
func (r *record) awaitsGo() bool { return r.compared && r.Go == nil }

// runGo calls the function as a host would, and keeps its reply.
func (r *record) runGo(function uint32) {
	began, host := time.Now(), newOwner()
	defer host.close()
	c := &Call{library: r.library, owner: host, in: *r.arguments}
	for c.exchange(function); c.status == statusWaiting; c.exchange(opWait) {
		c = &Call{library: r.library, owner: host, in: message{data: c.out.data}}
	}
	r.Go, r.reply, r.status = &Answer{Took: int64(time.Since(began) + r.converting)}, &c.out, c.status
}

// show turns the messages into JSON, or finds that there is no need to.
func (r *record) show(f Signature) error {
	err := r.showGo(f)
	if !r.compared || err != nil {
		return err
	}
	if r.results != nil {
		err = r.library.try(*r.results, func(c *Call) { r.Legacy.Result = shower{c, maxResultBytes}.results(f, r.Form.View, false) })
	}
	if r.arguments != nil && err == nil {
		err = r.library.try(*r.arguments, func(c *Call) {
			if f.Context {
				c.Int()
			}
			r.Arguments = shower{c, maxArgumentBytes}.fields(nil, f.Params)
		})
	}
	r.Subject = crc32.ChecksumIEEE(r.Arguments)
	ours, theirs := r.Go, r.Legacy
	if r.Same = ours.Result != nil && bytes.Equal(ours.Result, theirs.Result); r.Same {
		r.Arguments, ours.Result, theirs.Result = nil, nil, nil
	}
	return err
}

func (r *record) showGo(f Signature) error {
	switch {
	case r.reply == nil:
		return nil
	case !r.compared && r.status <= statusFailed:
		if r.status == statusFailed {
			r.Go.Exception = new(Exception)
		}
		return nil
	}
	return r.library.try(*r.reply, func(c *Call) {
		switch r.status {
		case statusDone:
			r.Go.Result = shower{c, maxResultBytes}.results(f, r.Form.View, true)
		case statusFailed:
			if r.Go.Exception = new(Exception); !r.Form.Textless {
				r.Go.Exception.Message = c.Text()
				r.Go.Exception.Type = c.raisedAs(r.Form.Raises)
			}
		case statusPanicked:
			r.Go.Failed = "panic: " + c.Text()
		default:
			r.Go.Failed = c.Text()
		}
	})
}

// raisedAs reads the rest of an error's reply, and returns the class that the host would raise for it.
func (c *Call) raisedAs(raises string) string {
	matched := map[string]bool{"*": true}
	for c.Text(); ; {
		index := c.get32()
		if index == lengthNil {
			break
		}
		matched[c.library.ErrorNames[index]] = true
		c.take(c.get32())
	}
	for line := range strings.Lines(raises) {
		if name, class, _ := strings.Cut(strings.TrimSpace(line), "="); matched[strings.TrimRight(name, "_")] {
			return class
		}
	}
	return ""
}
