package gateway

import (
	"bytes"
	"net/netip"
	"unsafe"

	"graft/internal/message"
)

var (
	forwardedFor   = []byte("X-Forwarded-For")
	forwardedProto = []byte("X-Forwarded-Proto")
	forwardedHost  = []byte("X-Forwarded-Host")
	https          = []byte("https")
)

// rewrite is phase 4. It runs once, so that both sides of a migration get the same request.
func (x *exchange) rewrite() {
	req, forwarded := &x.request, &x.plan.Forwarded
	if req.Host == nil { // HTTP/1.0 can do without, but the upstream is spoken to in HTTP/1.1
		req.Header = append(req.Header, field("Host", x.client.Local()))
		req.Host = req.Header[len(req.Header)-1].Value
	}
	req.Header = req.Header.Delete(x.forged)
	if len(x.callers) > 0 {
		x.forwardClaims()
	}
	if len(x.forwardedFor) == 0 { // or the gates have
		x.gatherForwardedFor()
	}
	if !forwarded.Untouched {
		x.forward()
	}
	if x.route != nil && x.route.Strip > 0 {
		rest := req.Target[x.path.PrefixLen(x.route.Strip):]
		if len(rest) == 0 || rest[0] != '/' {
			x.stripped = append(append(x.stripped[:0], '/'), rest...)
			rest = x.stripped
		}
		req.Target = rest
	}
}

// forged reports whether a field, in the head or the trailer, is one that its sender has no right to set.
func (x *exchange) forged(f *message.Field) bool {
	for _, mark := range x.plan.marks {
		if message.SameVariable(f.Name, mark) {
			return true
		}
	}
	if x.plan.access.reserved != nil && x.plan.access.reserves(f.Name) {
		return true
	}
	if x.plan.Forwarded.Untouched || !isForwarding(f.Name) {
		return false
	}
	// A trusted proxy vouches for the fields that it knows, and passes on a client's X_Forwarded_For like any other.
	return !x.trusted || bytes.IndexByte(f.Name, '_') >= 0
}

func isForwarding(name []byte) bool {
	const prefix = "X-Forwarded-"
	return len(name) > len(prefix) && message.SameVariable(name[:len(prefix)], prefix) ||
		message.SameVariable(name, "Forwarded") || message.SameVariable(name, "X-Real-IP")
}

// forward adds this hop to the forwarding headers. What a trusted proxy said of the scheme and host stands.
func (x *exchange) forward() {
	h := x.request.Header
	if x.trusted {
		h = h.Delete(func(f *message.Field) bool { return message.EqualFold(f.Name, forwardedFor) })
	}
	h = h.Add(forwardedFor, x.forwardedFor)
	if !x.trusted || h.Get("X-Forwarded-Proto") == nil {
		scheme := https[:len("http")]
		if x.secure {
			scheme = https
		}
		h = h.Add(forwardedProto, scheme)
	}
	if x.route != nil && (!x.trusted || h.Get("X-Forwarded-Host") == nil) { // Gorouter's applications get none
		h = h.Add(forwardedHost, x.request.Host)
	}
	x.request.Header = h
}

// appendCaller appends the client's address: the last in X-Forwarded-For that is not a trusted proxy's. Those before
// it are the client's own word.
func (x *exchange) appendCaller(to []byte) []byte {
	if !x.trusted {
		return append(to, x.address...)
	}
	caller := x.peer
	for chain := x.forwardedFor; len(chain) > 0 && within(x.plan.Forwarded.Trusted, caller); {
		comma := bytes.LastIndexByte(chain, ',')
		ip, ok := parseHop(message.Trim(chain[comma+1:]))
		if !ok {
			break
		}
		caller, chain = ip, chain[:max(comma, 0)]
	}
	return caller.AppendTo(to)
}

// parseHop reads an address, with the port that some load balancers add.
func parseHop(text []byte) (netip.Addr, bool) {
	if i := bytes.IndexByte(text, ']'); i > 0 && text[0] == '[' {
		text = text[1:i]
	} else if bytes.Count(text, []byte(":")) == 1 {
		text = text[:bytes.IndexByte(text, ':')]
	}
	// Only the error would keep the string, and it is dropped. A copy would be an allocation for each request.
	ip, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(text), len(text)))
	return ip.Unmap().WithZone(""), err == nil
}

// vetted is a request's body, with the trailer held to the same rules as the head.
type vetted struct {
	message.Source
	exchange *exchange
}

func (v *vetted) Trailer() message.Header { return v.Source.Trailer().Delete(v.exchange.forged) }
