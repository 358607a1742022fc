package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Limits on one message. One that passes them is malformed.
const (
	MaxMessage = 256 << 10 // bytes
	MaxURI     = 512       // bytes
	MaxDepth   = 32        // segments in a URI's path
)

// balancing is what a message says of its routes' balancing.
type balancing uint8

const (
	unsaid balancing = iota
	roundRobin
	leastConnections
)

var balancings = [...]string{roundRobin: "round-robin", leastConnections: "least-connection"}

// registration is a register or unregister message.
type registration struct {
	uris       []string // as keys: sorted, and each once
	fields     [fieldCount]string
	tags       map[string]string
	port       uint16
	tls, http2 bool
	threshold  uint32 // seconds; 0 leaves it to the router
	balancing  balancing
}

var textFields = map[string]int{
	"app": fieldApp, "private_instance_index": fieldIndex, "private_instance_id": fieldInstance, "host": fieldHost,
	"server_cert_domain_san": fieldName, "availability_zone": fieldZone, "isolation_segment": fieldSegment,
}

// readMessage takes a number for a string and a string for a number, and null for any field.
func readMessage(payload []byte) (*registration, error) {
	if len(payload) > MaxMessage {
		return nil, fmt.Errorf("it is larger than %d KB", MaxMessage>>10)
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(payload, &object); err != nil {
		return nil, errors.New("it is not a JSON object")
	}
	m := new(registration)
	var port, tlsPort, threshold int64
	for name, value := range object {
		var err error
		switch name = strings.ToLower(name); name {
		case "port":
			port, err = readNumber(value, 0, math.MaxUint16)
		case "tls_port":
			tlsPort, err = readNumber(value, 0, math.MaxUint16)
		case "stale_threshold_in_seconds":
			threshold, err = readNumber(value, math.MinInt64, math.MaxInt64)
		case "protocol":
			var protocol string
			protocol, err = readText(value)
			m.http2 = strings.EqualFold(protocol, "http2")
		case "uris":
			m.uris, err = readURIs(value)
		case "tags":
			m.tags = readTags(value)
		case "options":
			m.readOptions(value)
		default:
			if field, ok := textFields[name]; ok {
				m.fields[field], err = readText(value)
			} else {
				m.mindProtection(name, value)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	m.port, m.tls, m.threshold = uint16(cmp.Or(tlsPort, port)), tlsPort != 0, uint32(min(max(threshold, 0), math.MaxUint32))
	m.fields[fieldHost] = strings.Trim(m.fields[fieldHost], "[]")
	if process := m.tags["process_id"]; len(process) <= maxField {
		m.fields[fieldProcess] = process
	}
	switch {
	case len(m.uris) == 0:
		return nil, errors.New("it has no uris")
	case m.port == 0:
		return nil, fmt.Errorf("it has no port for %q", m.uris[0])
	case !isHost(m.fields[fieldHost]):
		return nil, fmt.Errorf("host %q, for %q, is neither a name nor an IP address", m.fields[fieldHost], m.uris[0])
	}
	return m, nil
}

// readScalar returns a string's content, or a number or boolean as it was written.
func readScalar(value json.RawMessage) (text string, err error) {
	switch value[0] {
	case 'n':
	case '{', '[':
		err = errors.New("it is neither a string nor a number")
	case '"':
		if bytes.IndexByte(value, '\\') < 0 {
			return string(value[1 : len(value)-1]), nil
		}
		var unescaped string
		err = json.Unmarshal(value, &unescaped)
		text = unescaped
	default:
		text = string(value)
	}
	return text, err
}

// readText returns a value that is safe in a header.
func readText(value json.RawMessage) (string, error) {
	text, err := readScalar(value)
	if len(text) > maxField || hasControl(text) {
		return "", fmt.Errorf("it has a control character, or more than %d bytes", maxField)
	}
	return strings.TrimSpace(text), err
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}

func readNumber(value json.RawMessage, least, most float64) (int64, error) {
	text, err := readText(value)
	if text == "" {
		return 0, err
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number in range", text)
	}
	return int64(min(n, math.MaxUint32)), nil
}

func readURIs(value json.RawMessage) ([]string, error) {
	var uris []string
	if json.Unmarshal(value, &uris) != nil {
		if uris = make([]string, 1); json.Unmarshal(value, &uris[0]) != nil {
			return nil, errors.New("it is not a list of strings")
		}
	}
	for i, uri := range uris {
		var err error
		if uris[i], err = Key(uri); err != nil {
			return nil, err
		}
	}
	slices.Sort(uris)
	return slices.Compact(uris), nil
}

// Key returns the form in which a URI, HOST[/PATH], is kept and looked up.
func Key(uri string) (string, error) {
	key, _, _ := strings.Cut(uri, "?")
	key = strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimRight(strings.TrimPrefix(key, "/"), "/"))
	host, _, _ := strings.Cut(key, "/")
	name := strings.TrimSuffix(host, ".")
	switch {
	case len(key) > MaxURI || strings.Count(key, "/") > MaxDepth:
		return "", fmt.Errorf("%.60q has more than %d bytes or %d segments", uri, MaxURI, MaxDepth)
	case name == "" || strings.HasSuffix(name, ".") || strings.HasSuffix(host, ":") || hasControl(key):
		return "", fmt.Errorf("%.60q is not HOST or HOST/PATH", uri)
	}
	return name + key[len(host):], nil
}

func isHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host != "" && strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

// readTags leaves out what it cannot read, as no tag is worth a route.
func readTags(value json.RawMessage) map[string]string {
	var object map[string]json.RawMessage
	_ = json.Unmarshal(value, &object)
	tags := make(map[string]string, len(object))
	for name, value := range object {
		if text, err := readScalar(value); err == nil && !hasControl(name) && !hasControl(text) {
			tags[name] = text
		}
	}
	return tags
}

func (m *registration) readOptions(value json.RawMessage) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) != nil && asks(value) {
		m.refuse("options") // what cannot be read may be protection
	}
	for name, value := range object {
		if name = strings.ToLower(name); name != "loadbalancing" {
			m.mindProtection("options."+name, value)
		} else if text, _ := readText(value); text != "" {
			m.balancing = balancing(max(slices.Index(balancings[:], text), 0))
		}
	}
}

// protections are parts of the names of fields that ask a router to keep callers out. The protocol gains such fields
// over time, and a router that ignored a new one would expose the route.
var protections = []string{
	"route_service", "routeservice", "polic", "access", "auth", "allow", "deny", "mtls", "client_cert", "scope", "sources",
	"acl", "rbac", "jwt", "oidc", "secur", "protect", "restrict", "require", "enforce", "whitelist", "blacklist", "blocklist",
}

func (m *registration) mindProtection(name string, value json.RawMessage) {
	plain := strings.ReplaceAll(name, "-", "_")
	if slices.ContainsFunc(protections, func(part string) bool { return strings.Contains(plain, part) }) && asks(value) {
		m.refuse(name)
	}
}

// refuse keeps the greatest name, so that the same message always gives the same endpoint.
func (m *registration) refuse(field string) {
	field = strings.Trim(strconv.QuoteToASCII(field), `"`)
	m.fields[fieldRefusal] = max(m.fields[fieldRefusal], field[:min(len(field), maxField)])
}

// asks reports whether a value is more than what an encoder writes for a field that was not set.
func asks(value json.RawMessage) bool {
	switch string(bytes.Join(bytes.Fields(value), nil)) {
	case "null", `""`, "false", "0", "[]", "{}":
		return false
	}
	return true
}
