// Package pricing is the Go side of the functions that the soak cuts over.
package pricing

import "os"

// Answer says who answered what.
type Answer struct{ Side, User, ID string }

// Quote has no effect.
func Quote(user, id string) Answer { return Answer{"go", user, id} }

// Charge notes its id in the journal of writes.
func Charge(user, id string) (Answer, error) {
	journal, err := os.OpenFile("writes", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return Answer{}, err
	}
	defer journal.Close()
	_, err = journal.WriteString(id + " function-go\n")
	return Answer{"go", user, id}, err
}

// Pid returns the sidecar's process id.
func Pid() int { return os.Getpid() }
