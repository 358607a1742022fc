// Package edge takes and gives values of any size, and makes calls wait.
package edge

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

func Length(b []byte) int { return len(b) }
func Zeros(n int) []byte  { return make([]byte, n) }
func Text(n int) string   { return strings.Repeat("a", n) }

// Depth counts the lists around a value.
func Depth(v any) (n int) {
	for list, ok := v.([]any); ok; list, ok = list[0].([]any) {
		n++
	}
	return n
}

// Nested returns a number within n lists.
func Nested(n int) any {
	var v any = 0
	for range n {
		v = []any{v}
	}
	return v
}

type Object struct{ _ int }

// Objects takes n handles.
func Objects(n int) []*Object {
	all, one := make([]*Object, n), new(Object)
	for i := range all {
		all[i] = one
	}
	return all
}

var (
	waiting  atomic.Int64
	released = make(chan struct{})
)

// Wait returns once the file "open" exists. Each call adds a byte to the file "calls", and the first writes "pid".
func Wait(_ []byte) bool {
	if f, err := os.OpenFile("calls", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		_, _ = f.WriteString(".")
		_ = f.Close()
	}
	if waiting.Add(1) == 1 {
		_ = os.WriteFile("pid", fmt.Append(nil, os.Getpid()), 0o600)
		for _, err := os.Stat("open"); err != nil; _, err = os.Stat("open") {
			time.Sleep(10 * time.Millisecond)
		}
		close(released)
	}
	<-released
	return true
}
