package admin

import (
	"errors"
	"net/http"
	"time"

	"graft/internal/limit"
)

// The paths of the API for lockouts.
const (
	LockoutsPath = "/api/lockouts"
	LiftPath     = LockoutsPath + "/lift"
)

// Lockouts are those in force, or those that were lifted.
type Lockouts struct {
	Lockouts []Lockout `json:"lockouts"`
}

// Lockout is an account or an address that has used up its failed logins.
type Lockout struct {
	// Kind is "account" or "address".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Host is that of the login route, if it has one.
	Host  string    `json:"host,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Lift asks for the failed logins of an account or an address to be forgotten.
type Lift struct {
	Name string `json:"name"`
}

func listLockouts(all []limit.Lockout, err error) (any, error) {
	if errors.Is(err, limit.ErrAway) {
		return nil, &Error{http.StatusServiceUnavailable, err.Error()}
	}
	list := Lockouts{[]Lockout{}}
	for _, l := range all {
		list.Lockouts = append(list.Lockouts, Lockout{l.Kind, l.Name, l.Host, l.Until.UTC()})
	}
	return list, err
}

func (s *Server) lockouts(*http.Request) (any, error) { return listLockouts(s.gateway.Lockouts()) }

func (s *Server) lift(r *http.Request) (any, error) {
	var lift Lift
	if err := decode(r, &lift); err != nil {
		return nil, err
	}
	if lift.Name == "" {
		return nil, &Error{http.StatusBadRequest, "this needs the name of an account, or an address"}
	}
	return listLockouts(s.gateway.Lift(lift.Name))
}
