// Package work is what every contender calls.
package work

import (
	"crypto/md5"
	"os"
	"time"
)

// Record has twenty fields.
type Record struct {
	N0, N1, N2, N3, N4, N5, N6, N7, N8, N9 int64
	F0, F1, F2, F3, F4                     float64
	S0, S1, S2, S3, S4                     string
}

// Fields returns the fields by kind, for contenders that move them by hand.
func (r *Record) Fields() ([10]*int64, [5]*float64, [5]*string) {
	return [...]*int64{&r.N0, &r.N1, &r.N2, &r.N3, &r.N4, &r.N5, &r.N6, &r.N7, &r.N8, &r.N9},
		[...]*float64{&r.F0, &r.F1, &r.F2, &r.F3, &r.F4}, [...]*string{&r.S0, &r.S1, &r.S2, &r.S3, &r.S4}
}

// Empty does nothing.
func Empty() {}

// Digest returns the MD5 of a text.
func Digest(text string) [md5.Size]byte { return md5.Sum([]byte(text)) }

// Ackermann is all calls, and has no data to speak of.
func Ackermann(m, n int) int {
	switch {
	case m == 0:
		return n + 1
	case n == 0:
		return Ackermann(m-1, 1)
	}
	return Ackermann(m-1, Ackermann(m, n-1))
}

// Bump returns a record with its first field raised.
func Bump(r Record) Record {
	r.N0++
	return r
}

// Echo returns its bytes.
func Echo(data []byte) []byte { return data }

// Add is the port of a small function.
func Add(a, b int) int { return a + b }

// Hang is a port that never answers.
func Hang(a, b int) int {
	time.Sleep(time.Hour)
	return a + b
}

// Pid names the process in which Go runs.
func Pid() int { return os.Getpid() }
