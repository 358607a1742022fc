package config

import (
	"fmt"
	"os"

	"graft/internal/store"
)

// Store is the Redis that replicas share.
type Store struct {
	// URL is "" if there is none.
	URL string
	// PasswordEnv names the variable that holds its password, or is "".
	PasswordEnv string
}

// Open returns the Redis, or nil if there is none.
func (s Store) Open() (*store.Shared, error) {
	if s.URL == "" {
		return nil, nil
	}
	password := os.Getenv(s.PasswordEnv)
	if s.PasswordEnv != "" && password == "" {
		return nil, fmt.Errorf("store: the variable %s, which `password_env` names, is not set", s.PasswordEnv)
	}
	return store.OpenShared(s.URL, password)
}

func (d *decoder) store(s *Store, n *node) {
	address := parsed(d, &s.URL, func(text string) (string, error) { return text, store.CheckShared(text) })
	if n.kind != mapping {
		address("store", n)
		return
	}
	d.fields(n, "store", keys{"url": address, "password_env": parsed(d, &s.PasswordEnv, parseVariable)})
	d.require(n, "store", "url")
}
