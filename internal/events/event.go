// Package events tells other systems of logins, lockouts and stage changes. An event is first written to an outbox in the
// data folder, and leaves it only once Kafka or the file has it. So each is delivered at least once, and in order.
package events

import (
	"strings"
	"time"
)

// version is that of an event's JSON, which is public. A new field or type does not change it.
const version = 1

// The types of event.
const (
	LoginSucceeded = "login.succeeded"
	LoginFailed    = "login.failed"
	LockoutStarted = "lockout.started"
	LockoutLifted  = "lockout.lifted"
	StageChanged   = "stage.changed"
)

// Event is one thing that happened. Record fills in Version and ID, and Time unless it is set.
type Event struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`

	Account string `json:"account,omitempty"`
	Address string `json:"address,omitempty"`
	Host    string `json:"host,omitempty"`
	Route   string `json:"route,omitempty"`
	// Locked is "account" or "address".
	Locked string    `json:"locked,omitempty"`
	Until  time.Time `json:"until,omitzero"`

	Migration string `json:"migration,omitempty"`
	From      string `json:"from,omitempty"`
	Stage     string `json:"stage,omitempty"`
	Held      bool   `json:"held,omitempty"`
	By        string `json:"by,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

// maxText bounds each text that comes from outside, so that no event is too large for a broker.
const maxText = 1024

func (e *Event) clip() {
	for _, text := range []*string{&e.Account, &e.Route, &e.Reason} {
		if len(*text) > maxText {
			*text = strings.ToValidUTF8((*text)[:maxText], "")
		}
	}
}
