// Package edges has what cannot be bound, each with its reason, and unusual shapes that can.
package edges

import (
	"context"
	"io"
	"iter"
	"sync"
	"time"
	"unsafe"
)

const Huge = 1 << 64 // skipped: it does not fit in 64 bits

func Receive(c <-chan int)        {}             // skipped: parameter c: <-chan int is a channel
func Root(complex128)             {}             // skipped: parameter 1: complex128 has no counterpart in the hosts
func Address() unsafe.Pointer     { return nil } // skipped: unsafe.Pointer has no counterpart in the hosts
func Scale(m map[float64]int)     {}             // skipped: parameter m: the keys of map[float64]int are neither strings nor integers
func Drain(s iter.Seq[int])       {}             // skipped: parameter s: iter.Seq[int] is an iterator, which can only be a result
func Closure() func()             { return nil } // skipped: func() is a func, which can only be a parameter
func Background() context.Context { return nil } // skipped: a context can only be a parameter, and only one
func Secret() *hidden             { return nil } // skipped: edges.hidden is not exported
func Same[T any](v T) T           { return v }   // skipped: it is generic

type hidden struct{ N int }

type Handler func(int)

func (h Handler) Handle() {} // skipped: hosts have funcs and iterators of their own

type Count int

func (c *Count) Increase() {} // skipped: it changes a Count in place, and hosts have only a copy

type Queue struct {
	Items chan int // skipped: chan int is a channel
	Size  int
	Inner Guarded
}

type Failure struct{ Queue *Queue }

func (Failure) Error() string { return "" }
func (Failure) Retry() bool   { return false } // skipped: hosts get an error as an exception

// All of these are bound.
type (
	Guarded struct{ sync.Mutex }
	Shown   = hiddenToo
	Tree    map[string]Tree
	Lists   []Lists
	State   func() State
	Numbers func(yield func(int) bool)
	Payload any
	Day     time.Time
	Code    int
	Octet   byte
	Mutual  struct {
		Others [2][]Mutual
		Cause  error
		None   struct{}
		Empty  [0]int
		io.Reader
		Inline struct {
			When *time.Time `json:"when"`
		}
	}
	hiddenToo struct{ N int }
)

func (Code) Error() string { return "" }

func Aliases(s Shown, p []*Shown, f func(Shown) *Shown) iter.Seq[Shown] { return nil }
func Shapes(Tree, Lists, State, Payload, Day, **int, []Octet, ...byte) Numbers {
	return nil
}
func Talk(_ int, _ context.Context, f func(context.Context, ...string) (error, error)) (Code, *Failure) {
	return 0, nil
}
func Errors() (iter.Seq[error], iter.Seq2[error, error], []error) { return nil, nil, nil }
func Fill(*[]byte, *[4]byte, *map[string]int, *Mutual, []Guarded) {}
