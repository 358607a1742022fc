package hosts

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"runtime"
	"strings"

	"graft/flags"
	"graft/sdk/internal/clients"
	"graft/sdk/internal/graftflags"
)

// variablePrefix starts a part that names a variable. The other parts are enabled, variation, rule and reason.
const variablePrefix = "variable="

// Query is a flag and the parts of its decision that nginx wants. It is for one thread.
type Query struct {
	entry      *clients.Entry
	flag       string
	parts      []string
	attributes []flags.Attribute
	answer     []byte
}

// Prepare returns a query, which works from when the client has a datafile.
func Prepare(c graftflags.Client, flag string, parts []string) (*Query, error) {
	// One for the worker's thread and one for polling. With one in all, a decision would queue behind the parsing of a
	// datafile; with one a core, each worker would have threads for the whole machine.
	runtime.GOMAXPROCS(2)
	entry, err := clients.Find(clients.Config(c))
	if err != nil {
		return nil, err
	}
	return &Query{entry: entry, flag: flag, parts: parts}, nil
}

// Decide takes the user's ID and then each attribute's name and value, and returns the parts. Each of these is a
// 32-bit length in the machine's order and then its bytes, so that a request costs Go one allocation. With no datafile
// the flag is off, for the reason "no-datafile".
func (q *Query) Decide(request string) []byte {
	d := flags.Decision{Reason: "no-datafile"}
	if client, err := q.entry.Client(); err == nil {
		user := next(&request)
		for q.attributes = q.attributes[:0]; len(request) > 0; {
			name := next(&request)
			if value := next(&request); value != "" {
				q.attributes = append(q.attributes, flags.Text(name, value))
			}
		}
		d = client.Decide(q.flag, flags.User{ID: user, Attributes: q.attributes})
	}
	q.answer = q.answer[:0]
	for _, name := range q.parts {
		text := part(&d, name)
		q.answer = append(binary.NativeEndian.AppendUint32(q.answer, uint32(len(text))), text...)
	}
	return q.answer
}

func next(fields *string) (field string) {
	length, rest := binary.NativeEndian.Uint32([]byte((*fields)[:4])), (*fields)[4:]
	field, *fields = rest[:length], rest[length:]
	return field
}

// part gives booleans as 1 and 0, which is what nginx's `if` understands.
func part(d *flags.Decision, name string) string {
	on := d.Enabled
	switch name {
	case "enabled":
	case "variation":
		return d.Variation
	case "rule":
		return d.Rule
	case "reason":
		return string(d.Reason)
	default:
		v := d.Variable(strings.TrimPrefix(name, variablePrefix))
		if v.Type == "" {
			return ""
		} else if v.Type != "boolean" {
			return v.Text
		}
		on = v.Bool()
	}
	if on {
		return "1"
	}
	return "0"
}

// Check loads the datafile into the cache, from which workers start without waiting, and looks for each of keys and the
// part at the same place in parts. If strict, a bad file is an error even where the cache has a good copy.
func Check(c graftflags.Client, keys, parts []string, strict bool) (warnings []string, err error) {
	config := clients.Config(c).Flags()
	config.Logger = slog.New(slog.DiscardHandler)
	client, err := flags.Open(context.Background(), config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	remote := strings.Contains(c.Datafile, "://")
	if err := client.Status().Err; err != nil && strict && !remote {
		return nil, err
	} else if err != nil {
		warnings = append(warnings, "the last good datafile will serve: "+err.Error())
	}
	if remote {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		cached, err := flags.Open(ended, config)
		if err != nil {
			return nil, fmt.Errorf("workers start from the cache, and their user cannot write to %s: name another folder with cache=", c.Cache)
		}
		defer cached.Close()
	}
	datafile := client.Datafile()
	warnings = append(warnings, datafile.Warnings()...)
	for i, key := range keys {
		d := datafile.Decide(key, flags.User{})
		if d.Reason == flags.NotFound {
			warnings = append(warnings, fmt.Sprintf("the datafile has no flag %q, so it is off", key))
		} else if name, ok := strings.CutPrefix(parts[i], variablePrefix); ok && d.Variable(name).Name == "" {
			warnings = append(warnings, fmt.Sprintf("the flag %q has no variable %q, so it is empty", key, name))
		}
	}
	return warnings, nil
}
