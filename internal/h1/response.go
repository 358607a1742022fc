package h1

import (
	"slices"

	"graft/internal/message"
)

// ReadResponse reads the next head into resp, reusing its memory. head says that the request was a HEAD. It returns
// io.EOF if the input ends before a head begins, and an *Error for one that is malformed or too large.
func (r *Reader) ReadResponse(resp *message.Response, head bool) error {
	header, storage := resp.Header[:0], resp.Storage
	*resp = message.Response{}
	resp.Header, resp.Storage = header, storage
	for !r.section.begun && len(r.unread) == 0 {
		if err := r.fill(smallBuffers); err != nil {
			return err
		}
	}
	for {
		parsed := r.takeUsual(&resp.Storage, &resp.Header, true)
		whole := parsed || r.gather(&resp.Storage)
		switch start := resp.Storage[:min(len(resp.Storage), len("HTTP/"))]; {
		case string(start) != "HTTP/"[:len(start)]:
			return errStatusLine
		case len(resp.Storage) > MaxHead:
			return errHeadTooLarge
		case whole:
			return r.parseResponse(resp, head, parsed)
		}
		if err := r.fill(smallBuffers); err != nil {
			return unexpected(err)
		}
	}
}

func (r *Reader) parseResponse(resp *message.Response, head, parsed bool) error {
	old, err := parseStatusLine(resp, r.firstLine(resp.Storage))
	if err != nil {
		return err
	}
	if !parsed {
		if resp.Header, _, err = parseFields(resp.Header, resp.Storage[r.section.first:], true); err != nil {
			return err
		}
	}
	var h hop
	if resp.Header, err = h.read(resp.Header); err != nil {
		return err
	}
	if h.coded && (!h.chunked || h.layered) {
		return errUnknownCoding
	}
	resp.Chunked, resp.Close = h.chunked, h.close || old && (!h.keepAlive || h.chunked)
	// A 426 names in Upgrade the protocols that the server wants (RFC 9110, section 15.5.22).
	if h.hasUpgrade && resp.Status != 101 && resp.Status != 426 {
		resp.Header = deleteRole(resp.Header, roleUpgrade)
	}
	if h.chunked && h.length != message.Unknown {
		// Chunks win, and the connection is not trusted again (RFC 9112, section 6.3).
		resp.Header, resp.Close = deleteRole(resp.Header, roleLength), true
	}

	switch {
	case head, resp.Status < 200, resp.Status == 304:
		r.body.start(counted, 0)
	case resp.Status == 204:
		// A server that declares a body here may send it, and it would be taken for the next response.
		resp.Close = resp.Close || h.chunked || h.length > 0
		r.body.start(counted, 0)
	case h.chunked:
		resp.Length = message.Unknown
		r.body.start(chunkSize, 0)
	case h.length != message.Unknown:
		resp.Length = h.length
		r.body.start(counted, h.length)
	default:
		resp.Length, resp.Close = message.Unknown, true
		r.body.start(untilClose, 0)
	}
	r.releaseIfEmpty()
	return nil
}

func parseStatusLine(resp *message.Response, line []byte) (old bool, err error) {
	const end = len("HTTP/1.1 200")
	if len(line) < end || line[8] != ' ' || len(line) > end && line[end] != ' ' {
		return false, errStatusLine
	}
	resp.Status, resp.Reason = int(parseLength(line[9:end])), line[min(len(line), end+1):]
	if resp.Status < 100 || slices.Contains(resp.Reason, '\r') || slices.Contains(resp.Reason, 0) {
		return false, errStatusLine
	}
	return parseVersion(line[:8], errStatusLine)
}
