// Package config reads graft.yaml into the settings of the other packages. A Config that it returns is valid as a
// whole and never changes. Every error names the file, the line and what would be right.
package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/upstream"
	"graft/internal/yamltext"
)

// Defaults that commands refer to.
const (
	DefaultFile   = "graft.yaml"
	DefaultData   = "graft-data"
	DefaultListen = "127.0.0.1:8080"
	DefaultAdmin  = "127.0.0.1:8081"
)

// maxFile bounds the size of a configuration.
const maxFile = 16 << 20

// Config is a whole configuration.
type Config struct {
	// File is where it came from; "" for a NoFile.
	File string
	// Text is its YAML.
	Text   []byte
	Listen []string
	// Listeners has an entry for each address in Listen.
	Listeners []Listener
	// Admin is "" if it was not set: DefaultAdmin is then used if it is free, and any free port if not.
	Admin string
	Data  string
	Store Store
	// Webhook is the URL that changes of stage are posted to, or "".
	Webhook string
	Observing
	// NATS is nil without that section.
	NATS       *NATS
	Forwarded  Forwarded
	Timeouts   Timeouts
	Upstreams  []*Upstream
	Routes     []*Route
	Table      route.Table[*Route]
	Migrations []*Migration
	Auth       []*Auth
	// Events is nil without that section.
	Events *Events
	// Flags is nil without that section.
	Flags    *Datafile
	Redactor *body.Redactor

	upstreams  map[string]*Upstream
	migrations map[string]*Migration
}

// Forwarded says what happens to the forwarding headers.
type Forwarded struct {
	// Trusted are the proxies whose forwarding headers are believed.
	Trusted []netip.Prefix
	// Untouched leaves the headers as they came.
	Untouched bool
}

// Timeouts limit waiting. All but Header and Stop count silence, not length.
type Timeouts struct {
	Header   time.Duration // a request's head, from its first byte
	Client   time.Duration // a client in the middle of a message
	Idle     time.Duration // a client between requests
	Upstream time.Duration // a server, unless its route says otherwise
	Stream   time.Duration // an event stream or a WebSocket
	Drain    time.Duration // from failing /health to closing the listeners; 0 unless set
	Stop     time.Duration // requests under way, when graft stops
}

// Upstream is a named pool of servers.
type Upstream struct {
	upstream.Settings
	// Index is its place in Config.Upstreams.
	Index int
	// ExtraCalls is how many extra calls may be in flight to each server; 0 leaves that to the side it is on.
	ExtraCalls int
	// Fingerprint is equal for two upstreams that are configured alike.
	Fingerprint string
	// Registered is the URI whose registered endpoints are its servers, or "".
	Registered string
}

// Effect says whether a request may run on both sides.
type Effect uint8

// The effects.
const (
	EffectByMethod Effect = iota
	EffectNone
	EffectWrites
)

// Route is a rule and what becomes of the requests that it takes.
type Route struct {
	route.Rule
	Gate
	To *Upstream
	// Migration is nil if the route is not moving.
	Migration *Migration
	// Part is its name in the evidence of its migration.
	Part string
	// Waived means that its writes may be promoted with nothing reading them back.
	Waived bool
	// ReadBack is nil if nothing does.
	ReadBack *ReadBack
	// Strip is how many leading segments the upstream does not get.
	Strip   int
	Effect  Effect
	Timeout time.Duration
	// KeyAt is the position of the segment that is its migration's key, if a segment is.
	KeyAt int
	// Secret means that a segment of the path is to be redacted.
	Secret bool
	// Written holds the route's keys as the file has them.
	Written map[string]any

	line int
}

// Migration is the configuration of one migration.
type Migration struct {
	migration.Settings
	// Index is its place in Config.Migrations.
	Index int
	// To is nil if no route moves.
	To  *Upstream
	Key Key
	// Flag is the flag that must be on for a caller whom a share gives to Go, or "". Its user is the key.
	Flag       string
	Attributes []Attribute
	// Sample is the share of eligible calls that is compared, in hundredths of a percent.
	Sample int
	// GoSample takes its place for the calls of a function that Go answers.
	GoSample int
	// Declines is the status with which Go leaves a request to legacy, or 0.
	Declines int
	// Mark is the header that extra calls carry, or "".
	Mark string
	// Build is the response header in which Go names its build, or "".
	Build string
	// Timeout limits an extra call, and its wait in the queue.
	Timeout time.Duration
	// Compare are the rules as written, and Compiled is what they make.
	Compare  []compare.Rule
	Compiled *compare.Rules
	// Schema names the fields of protobuf bodies; nil without `descriptors`.
	Schema *body.Schema
	// Written holds the migration's keys as the file has them.
	Written map[string]any

	line int
}

// KeySource is where a key is found.
type KeySource uint8

// The sources of a key.
const (
	KeyIP KeySource = iota
	KeyHeader
	KeyCookie
	KeyQuery
	KeySegment
	KeyClaim
)

// Key is what picks a caller's side.
type Key struct {
	Source KeySource
	Name   string
}

// Load reads a file.
func Load(file string) (*Config, error) {
	text, err := read(file)
	if err != nil {
		return nil, err
	}
	return Parse(file, text)
}

// Parse reads the text of a file, to which paths in it are relative.
func Parse(file string, text []byte) (*Config, error) {
	d := &decoder{file: file}
	c := &Config{File: file, Text: text}
	if root := d.parse(text); root != nil {
		d.config(c, root)
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// DataOf returns the data folder of a file, and minds no mistake elsewhere in it: a typo must not stand in the way of
// a rollback.
func DataOf(file string) (string, error) {
	text, err := read(file)
	if err != nil {
		return "", err
	}
	d := &decoder{file: file}
	root := d.skim(text)
	if root == nil {
		// The file is not even YAML. Its data line may still be.
		if decoded, err := yamltext.Decode(text); err == nil {
			text = decoded
		}
		root = new(decoder).parse(append([]byte("_: 0\n"), dataLine.Find(text)...))
	}
	if root == nil {
		return "", d.err()
	}
	return d.data(root.get("data")), nil
}

// Migration returns the migration of that name, or an error that lists those there are.
func (c *Config) Migration(name string) (*Migration, error) {
	return find("migration", name, c.migrations)
}

func read(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := yamltext.Read(f, maxFile)
	if _, ok := errors.AsType[*yamltext.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(text) > maxFile {
		return nil, fmt.Errorf("%s is larger than %d MB", file, maxFile>>20)
	}
	return text, err
}

// path resolves a path in the file.
func (d *decoder) path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.file), path)
}
