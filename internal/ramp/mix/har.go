package mix

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"graft/internal/message"
	"graft/internal/ramp/load"
)

// harEntry is the part of an entry of HAR 1.2 that is needed. The names with an underscore are Chrome's and Safari's.
type harEntry struct {
	Request struct {
		Method, URL string
		Headers     []load.Field
		BodySize    float64
		PostData    struct {
			MimeType, Text, Encoding string
			Params                   []load.Field
		}
	}
	Response  struct{ Status any }
	FromCache any `json:"_fromCache"`
	FetchType any `json:"_fetchType"`
}

// connectionFields belong to the connection that was recorded, and not to the request.
var connectionFields = []string{
	"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding", "upgrade",
	"http2-settings", "content-length", "expect",
}

// readHAR decodes one entry at a time, since the replies' bodies can make a file very large.
func (m *Mix) readHAR(in *bufio.Reader) error {
	type candidate struct {
		at   place
		host string
		req  load.Request
	}
	var candidates []candidate
	counts, commonest, bytes := map[string]int{}, "", 0

	decoder := json.NewDecoder(in)
	if err := errors.Join(enter(decoder, "log", '{'), enter(decoder, "entries", '[')); err != nil {
		return fmt.Errorf("not a whole HAR file, with log.entries: %w", err)
	}
	at := place{"entry", 1}
	for ; decoder.More(); at.number++ {
		var e harEntry
		if err := decoder.Decode(&e); err != nil {
			return fmt.Errorf("entry %d: %w", at.number, err)
		}
		host, req, reason := e.convert()
		if reason != "" {
			m.skip(at, reason)
			continue
		}
		if bytes += size(&req); bytes > MaxBytes {
			return errTooLarge
		}
		candidates = append(candidates, candidate{at, host, req})
		if counts[host]++; counts[host] > counts[commonest] {
			commonest = host
		}
	}
	if _, err := decoder.Token(); err != nil {
		return fmt.Errorf("the file is cut short at entry %d", at.number)
	}

	// A page's requests to other sites, and the cookies in them, are not for the target.
	m.Host = commonest
	if i := slices.IndexFunc(m.options.Hosts, func(host string) bool { return counts[strings.ToLower(host)] > 0 }); i >= 0 {
		m.Host = strings.ToLower(m.options.Hosts[i])
	}
	for _, c := range candidates {
		if c.host != m.Host {
			m.skip(c.at, skipHost)
		} else if err := m.add(c.at, c.req); err != nil {
			return err
		}
	}
	return nil
}

// enter reads on, in the object that is open or about to be, to just inside the member with the given name.
func enter(decoder *json.Decoder, name string, opening json.Delim) error {
	for {
		key, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case key == json.Delim('{'):
		case key == json.Delim('}'):
			return fmt.Errorf("no %q", name)
		case key == name:
			if token, err := decoder.Token(); err != nil || token != opening {
				return fmt.Errorf("%q does not begin with %v", name, opening)
			}
			return nil
		default:
			if err := decoder.Decode(new(json.RawMessage)); err != nil {
				return err
			}
		}
	}
}

// convert returns the entry's request, or else the reason to leave it out.
func (e *harEntry) convert() (host string, req load.Request, reason string) {
	scheme, rest, _ := strings.Cut(e.Request.URL, ":")
	switch strings.ToLower(scheme) {
	case "http", "https":
	case "ws", "wss":
		return "", req, skipUpgrade
	case "":
		return "", req, skipUnread
	default: // data:, blob: and extensions
		return "", req, skipCached
	}
	if e.FromCache != nil && e.FromCache != false && e.FromCache != "" || e.FetchType == "Memory Cache" || e.FetchType == "Disk Cache" {
		return "", req, skipCached
	}
	rest = strings.TrimPrefix(rest, "//")
	host = rest[:strings.IndexAny(rest+"/", "/?#")]
	host = strings.ToLower(host[strings.LastIndexByte(host, '@')+1:])

	status, _ := strconv.Atoi(fmt.Sprint(e.Response.Status))
	req = load.Request{Method: strings.ToUpper(e.Request.Method), Target: e.Request.URL, Status: status}
	for _, f := range e.Request.Headers {
		// HTTP/2's pseudo-fields are not valid names.
		if !httpguts.ValidHeaderFieldName(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value) || slices.Contains(connectionFields, strings.ToLower(f.Name)) {
			continue
		}
		// HTTP/2 may split Cookie, and HTTP/1.1 must not (RFC 9113, section 8.2.3).
		isCookie := func(f load.Field) bool { return strings.EqualFold(f.Name, "cookie") }
		if i := slices.IndexFunc(req.Header, isCookie); i >= 0 && isCookie(f) {
			req.Header[i].Value += "; " + f.Value
		} else {
			req.Header = append(req.Header, f)
		}
	}
	var ok bool
	if req.Body, ok = e.body(); !ok {
		return "", req, skipBody
	}
	if kind := e.Request.PostData.MimeType; len(req.Body) > 0 && kind != "" && !load.Has(req.Header, "Content-Type") && httpguts.ValidHeaderFieldValue(kind) {
		req.Header = append(req.Header, load.Field{Name: "Content-Type", Value: kind})
	}
	return host, req, ""
}

func (e *harEntry) body() (body []byte, saved bool) {
	switch data := &e.Request.PostData; {
	case data.Encoding == "base64":
		body, err := base64.StdEncoding.DecodeString(data.Text)
		return body, err == nil
	case data.Text != "":
		return []byte(data.Text), true
	case len(data.Params) > 0:
		var pairs []string
		for _, p := range data.Params {
			pairs = append(pairs, url.QueryEscape(p.Name)+"="+url.QueryEscape(p.Value))
		}
		return []byte(strings.Join(pairs, "&")), !strings.HasPrefix(data.MimeType, "multipart/")
	}
	return nil, e.Request.BodySize <= 0 || message.IsRead(e.Request.Method)
}
