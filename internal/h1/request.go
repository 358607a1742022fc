package h1

import (
	"bytes"

	"graft/internal/message"
)

// ReadRequest reads the next head into req, reusing its memory. It returns io.EOF if the input ends before one
// begins, and an *Error for one that is malformed or too large.
func (r *Reader) ReadRequest(req *message.Request) error {
	header, storage := req.Header[:0], req.Storage
	*req = message.Request{}
	req.Header, req.Storage = header, storage
	for !r.section.begun {
		if r.skipEmptyLines(); len(r.unread) > 0 {
			break
		}
		if err := r.fill(smallBuffers); err != nil {
			return err
		}
	}
	for {
		parsed := r.takeUsual(&req.Storage, &req.Header, false)
		whole := parsed || r.gather(&req.Storage)
		// The first line is judged as soon as it can be, so that a client that speaks something else is not kept waiting.
		switch err := r.parseRequestLine(req); {
		case err != nil:
			return err
		case len(req.Storage) > MaxHead:
			return errHeadTooLarge
		case whole:
			return r.parseRequest(req, parsed)
		}
		if err := r.fill(smallBuffers); err != nil {
			return unexpected(err)
		}
	}
}

// parseRequestLine checks as much of the first line as has arrived.
func (r *Reader) parseRequestLine(req *message.Request) (err error) {
	switch first := r.section.first; {
	case !message.IsToken(req.Storage[:1]):
		return errRequestLine
	case first > MaxLine, first == 0 && len(req.Storage) > MaxLine:
		return errLineTooLong
	case first == 0:
		return nil
	}
	line := r.firstLine(req.Storage)
	space, version := message.TokenLen(line), len(line)-len("HTTP/1.1")
	if version-1 <= space+1 || line[space] != ' ' || line[version-1] != ' ' {
		return errRequestLine
	}
	if string(line) == "PRI * HTTP/2.0" {
		return ErrHTTP2
	}
	req.Method, req.Target = line[:space:space], line[space+1:version-1:version-1]
	req.Old, err = parseVersion(line[version:], errRequestLine)
	return err
}

func (r *Reader) parseRequest(req *message.Request, parsed bool) (err error) {
	if !parsed {
		if req.Header, _, err = parseFields(req.Header, req.Storage[r.section.first:], false); err != nil {
			return err
		}
	}
	var h hop
	if req.Header, err = h.read(req.Header); err != nil {
		return err
	}
	if req.Host = h.host; h.hosts > 1 || h.hosts == 0 && !req.Old {
		return errHost
	}
	if err := Check(req); err != nil {
		return err
	}

	// RFC 9112, sections 6.1 and 6.3.
	switch req.Length = max(h.length, 0); {
	case !h.coded:
		r.body.start(counted, req.Length)
	case h.length != message.Unknown:
		return errBothFramings
	case req.Old, !h.chunked:
		return errCoding
	case h.layered:
		return errUnknownCoding
	default:
		req.Length = message.Unknown
		r.body.start(chunkSize, 0)
	}

	req.Close = h.close || req.Old && !h.keepAlive
	req.Continue = h.expect && !req.Old && req.Length != 0
	if h.hasUpgrade {
		if req.Upgrade = h.upgrade && !req.Old && req.Length == 0 && !offersHTTP(req.Header); !req.Upgrade {
			req.Header = deleteRole(req.Header, roleUpgrade)
		}
	}
	r.releaseIfEmpty()
	return nil
}

// offersHTTP reports whether an upgrade would lead to more HTTP. Such an offer is ignored, since the requests inside
// the tunnel would pass no route.
func offersHTTP(header message.Header) bool {
	for i := range header {
		if roleOf(header[i].Name) != roleUpgrade {
			continue
		}
		for protocol := range message.Split(header[i].Value, ',') {
			name, _, _ := bytes.Cut(protocol, []byte("/"))
			for _, http := range [...]string{"h2c", "h2", "http", "tls"} {
				if message.EqualFold(name, http) {
					return true
				}
			}
		}
	}
	return false
}

// Check returns an *Error if a request cannot safely be written as HTTP/1.1, and puts its target in origin form. A request
// that another protocol has decoded must pass it too.
func Check(req *message.Request) error {
	for i := range req.Header {
		if disguised(&req.Header[i]) {
			return errDisguised
		}
	}
	// A server that drops a fragment would see another path than the one that was routed.
	for _, c := range req.Target {
		if c <= ' ' || c == 0x7f || c == '#' {
			return errTarget
		}
	}
	switch {
	case string(req.Method) == "CONNECT":
		return errConnect
	case !validHost(req.Host):
		return errHost
	case len(req.Target) == 0 || !message.IsToken(req.Method):
		return errRequestLine
	case len(req.Target) > MaxLine:
		return errLineTooLong
	case req.Target[0] == '/', string(req.Target) == "*" && string(req.Method) == "OPTIONS":
		return nil
	}
	return useOriginForm(req)
}

// useOriginForm turns "http://host/path" into a path and a Host field (RFC 9112, section 3.2.2), so that the gateway
// and the upstream cannot disagree on which of two hosts was meant.
func useOriginForm(req *message.Request) error {
	scheme, rest, ok := bytes.Cut(req.Target, []byte("://"))
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	host, target := rest[:end:end], rest[end:]
	if !ok || !message.EqualFold(scheme, "http") && !message.EqualFold(scheme, "https") || end == 0 || !validHost(host) {
		return errTarget
	}
	if len(target) == 0 || target[0] != '/' {
		target = append([]byte("/"), target...)
	}
	req.Host, req.Target = host, target
	for i := range req.Header {
		if f := &req.Header[i]; roleOf(f.Name) == roleHost {
			f.Value, f.Line = host, nil
			return nil
		}
	}
	req.Header = append(req.Header, message.Field{Name: []byte("Host"), Value: host})
	return nil
}

func validHost(host []byte) bool {
	for _, c := range host {
		if !hostBytes[c] {
			return false
		}
	}
	return true
}

// hostBytes are those of a host and port (RFC 3986, section 3.2.2).
var hostBytes = func() (set [256]bool) {
	for _, c := range "!$%&'()*+,-.:;=[]_~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" {
		set[c] = true
	}
	return set
}()
