package rt

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Fail makes the reply an error, with each of the library's sentinels and types that it matches.
func (c *Call) Fail(err error) {
	c.discard()
	c.fail(statusFailed, err.Error())
	c.PutString(fmt.Sprintf("%T", err))
	for i, match := range c.library.Errors {
		start := len(c.out.data)
		c.put32(uint32(i))
		c.put32(0)
		if match(c, err) {
			binary.LittleEndian.PutUint32(c.out.data[start+4:], uint32(len(c.out.data)-start-8))
		} else {
			c.out.data = c.out.data[:start]
		}
	}
	c.put32(lengthNil)
}

// Is reports whether err is, or wraps, a sentinel.
func Is(err, sentinel error) bool { return errors.Is(err, sentinel) }

// As returns the first error in err's chain that is a T or a *T, or nil.
func As[T any](err error) *T {
	switch e := any(err).(type) {
	case T:
		return &e
	case *T:
		return e
	case interface{ Unwrap() error }:
		return As[T](e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			if found := As[T](inner); found != nil {
				return found
			}
		}
	}
	return nil
}
