package hosts

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"unsafe"

	"graft/flags"
	"graft/sdk/internal/clients"
	"graft/sdk/internal/graftflags"
)

// query is a flag and the parts of its decision that nginx wants.
type query struct {
	entry   *clients.Entry
	counted bool // each decision is an impression
	flag    string
	parts   []part
}

// part is the name of one of a decision's own parts, or else that of a variable.
type part struct {
	own, variable string
	raw           bool // line breaks are kept
}

// parsePart reads enabled, variation, rule, reason, variable=NAME or raw=NAME.
func parsePart(text string) part {
	if form, name, ok := strings.Cut(text, "="); ok {
		return part{variable: name, raw: form == "raw"}
	}
	return part{own: text}
}

// A worker has one thread, which alone uses these.
var (
	queries    []query
	attributes []flags.Attribute
	answer     []byte
	latest     *flags.Datafile
	version    int
	room       [4096]byte // static, so the host may keep its address
)

// Prepare returns the number of a query, which works from when the client has a datafile.
func Prepare(c graftflags.Client, flag string, parts []string) (int, error) {
	// One for the worker's thread and one for polling. With one in all, a decision would queue behind the parsing of a
	// datafile; with one a core, each worker would have threads for the whole machine.
	runtime.GOMAXPROCS(2)
	entry, err := clients.Find(clients.Config(c))
	if err != nil {
		return 0, err
	}
	q := query{entry: entry, counted: c.Events != "", flag: flag}
	for _, name := range parts {
		q.parts = append(q.parts, parsePart(name))
	}
	queries = append(queries, q)
	return len(queries) - 1, nil
}

// Decide takes the user's ID and then each attribute's name and value, and returns the parts. Each of these is a
// 32-bit length in the machine's order and then its bytes. With no datafile the flag is off, for the reason "no-datafile".
func Decide(query int, request string) []byte {
	q, d := &queries[query], flags.Decision{Reason: "no-datafile"}
	if client, err := q.entry.Client(); err == nil {
		user := next(&request)
		for attributes = attributes[:0]; len(request) > 0; {
			name := next(&request)
			if value := next(&request); value != "" {
				attributes = append(attributes, flags.Text(name, value))
			}
		}
		d = client.Decide(q.flag, flags.User{ID: user, Attributes: attributes})
	}
	answer = answer[:0]
	for i := range q.parts {
		text := q.parts[i].of(&d)
		answer = append(binary.NativeEndian.AppendUint32(answer, uint32(len(text))), text...)
		if !q.parts[i].raw {
			unbreak(answer[len(answer)-len(text):])
		}
	}
	return answer
}

// unbreak makes text safe in a header, where nginx would put it as it is (RFC 9110, section 5.5).
func unbreak(text []byte) {
	for i, c := range text {
		if c < ' ' && c != '\t' || c == 0x7f {
			text[i] = ' '
		}
	}
}

// Version returns a number that changes with the datafile, on which alone the answer to a request depends. It is 0 if answers
// must not be reused.
func Version(query int) int {
	client, err := queries[query].entry.Client()
	if err != nil || queries[query].counted {
		return 0
	}
	if datafile := client.Datafile(); datafile != latest {
		latest = datafile
		version++
	}
	return version
}

// Room returns the memory of DecideInRoom, which only a host in this process can reach.
func Room() (address uint64, size int) { return uint64(uintptr(unsafe.Pointer(&room))), len(room) }

// DecideInRoom is Decide with no message and no allocation, for a request in the room. The answer takes its place, and its
// length is returned. One that is longer than the room has to be fetched with Answer.
func DecideInRoom(query, length int) int {
	request := room[:length] // a decision keeps no part of its user
	copy(room[:], Decide(query, unsafe.String(unsafe.SliceData(request), length)))
	return len(answer)
}

// Answer returns the latest answer again.
func Answer() []byte { return answer }

func next(fields *string) (field string) {
	length, rest := binary.NativeEndian.Uint32([]byte((*fields)[:4])), (*fields)[4:]
	field, *fields = rest[:length], rest[length:]
	return field
}

// of gives booleans as 1 and 0, which is what nginx's `if` understands.
func (p *part) of(d *flags.Decision) string {
	on := d.Enabled
	switch p.own {
	case "enabled":
	case "variation":
		return d.Variation
	case "rule":
		return d.Rule
	case "reason":
		return string(d.Reason)
	default:
		v := d.Variable(p.variable)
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
		} else if name := parsePart(parts[i]).variable; name != "" && d.Variable(name).Name == "" {
			warnings = append(warnings, fmt.Sprintf("the flag %q has no variable %q, so it is empty", key, name))
		}
	}
	return warnings, nil
}
