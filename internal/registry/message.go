package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unsafe"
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

// registration is a register or unregister message. Its fields and tags lie in the payload, and its uris do not.
type registration struct {
	uris       []string // as keys: sorted, and each once
	fields     [fieldCount]string
	tags       []tag // by name
	port       uint16
	tls, http2 bool
	threshold  uint32 // seconds; 0 leaves it to the router
	balancing  balancing
}

type tag struct{ name, text string }

var textFields = map[string]int{
	"app": fieldApp, "private_instance_index": fieldIndex, "private_instance_id": fieldInstance, "host": fieldHost,
	"server_cert_domain_san": fieldName, "availability_zone": fieldZone, "isolation_segment": fieldSegment,
}

// read takes a number for a string and a string for a number, and null for any field.
func (m *registration) read(payload []byte) error {
	if len(payload) > MaxMessage {
		return fmt.Errorf("it is larger than %d KB", MaxMessage>>10)
	}
	object := value(strings.Trim(unsafe.String(unsafe.SliceData(payload), len(payload)), jsonSpace))
	if !json.Valid(payload) || object[0] != '{' {
		return errors.New("it is not a JSON object")
	}
	*m = registration{uris: m.uris[:0], tags: m.tags[:0]}
	var port, tlsPort, threshold int64
	for name, v := range object.members() {
		var err error
		switch name = strings.ToLower(name); name {
		case "port":
			port, err = readNumber(v, 0, math.MaxUint16)
		case "tls_port":
			tlsPort, err = readNumber(v, 0, math.MaxUint16)
		case "stale_threshold_in_seconds":
			threshold, err = readNumber(v, math.MinInt64, math.MaxInt64)
		case "protocol":
			var protocol string
			protocol, err = readText(v)
			m.http2 = strings.EqualFold(protocol, "http2")
		case "uris":
			err = m.readURIs(v)
		case "tags":
			m.readTags(v)
		case "options":
			m.readOptions(v)
		default:
			if field, ok := textFields[name]; ok {
				m.fields[field], err = readText(v)
			} else {
				m.mindProtection(name, v)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	m.port, m.tls, m.threshold = uint16(cmp.Or(tlsPort, port)), tlsPort != 0, uint32(min(max(threshold, 0), math.MaxUint32))
	m.fields[fieldHost] = strings.Trim(m.fields[fieldHost], "[]")
	for _, tag := range m.tags {
		if tag.name == "process_id" && len(tag.text) <= maxField {
			m.fields[fieldProcess] = tag.text
		}
	}
	switch {
	case len(m.uris) == 0:
		return errors.New("it has no uris")
	case m.port == 0:
		return fmt.Errorf("it has no port for %q", m.uris[0])
	case !isHost(m.fields[fieldHost]):
		return fmt.Errorf("host %q, for %q, is neither a name nor an IP address", m.fields[fieldHost], m.uris[0])
	}
	return nil
}

// readScalar returns a string's content, or a number or boolean as it was written.
func readScalar(v value) (string, error) {
	switch v[0] {
	case 'n':
		return "", nil
	case '{', '[':
		return "", errors.New("it is neither a string nor a number")
	case '"':
		return v.unquoted(), nil
	}
	return string(v), nil
}

// readText returns a value that is safe in a header.
func readText(v value) (string, error) {
	text, err := readScalar(v)
	if len(text) > maxField || hasControl(text) {
		return "", fmt.Errorf("it has a control character, or more than %d bytes", maxField)
	}
	return strings.TrimSpace(text), err
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}

func readNumber(v value, least, most float64) (int64, error) {
	text, err := readText(v)
	if text == "" {
		return 0, err
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number in range", text)
	}
	return int64(min(n, math.MaxUint32)), nil
}

// readURIs takes one string for a list of one.
func (m *registration) readURIs(v value) error {
	if v[0] != '[' {
		v = "[" + v + "]"
	}
	m.uris = m.uris[:0]
	for uri := range v.elements() {
		if uri[0] != '"' {
			return errors.New("it is not a list of strings")
		}
		key, err := Key(uri.unquoted())
		if err != nil {
			return err
		}
		m.uris = append(m.uris, strings.Clone(key))
	}
	slices.Sort(m.uris)
	m.uris = slices.Compact(m.uris)
	return nil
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
func (m *registration) readTags(v value) {
	if v[0] != '{' {
		return
	}
	for name, v := range v.members() {
		if text, err := readScalar(v); err == nil && !hasControl(name) && !hasControl(text) {
			m.tags = append(m.tags, tag{name, text})
		}
	}
	slices.SortStableFunc(m.tags, func(a, b tag) int { return strings.Compare(a.name, b.name) })
}

func (m *registration) readOptions(v value) {
	if v[0] != '{' {
		if asks(v) {
			m.refuse("options") // what cannot be read may be protection
		}
		return
	}
	for name, v := range v.members() {
		if name = strings.ToLower(name); name != "loadbalancing" {
			m.mindProtection("options."+name, v)
		} else if text, _ := readText(v); text != "" {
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

func (m *registration) mindProtection(name string, v value) {
	plain := strings.ReplaceAll(name, "-", "_")
	if slices.ContainsFunc(protections, func(part string) bool { return strings.Contains(plain, part) }) && asks(v) {
		m.refuse(name)
	}
}

// refuse keeps the greatest name, so that the same message always gives the same endpoint.
func (m *registration) refuse(field string) {
	field = strings.Trim(strconv.QuoteToASCII(field), `"`)
	m.fields[fieldRefusal] = max(m.fields[fieldRefusal], field[:min(len(field), maxField)])
}

// asks reports whether a value is more than what an encoder writes for a field that was not set.
func asks(v value) bool {
	switch strings.Join(strings.Fields(string(v)), "") {
	case "null", `""`, "false", "0", "[]", "{}":
		return false
	}
	return true
}
