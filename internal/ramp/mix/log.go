package mix

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"graft/internal/ramp/load"
)

// maxLine is the longest line of a log.
const maxLine = 1 << 20

var (
	// quotedRequest is the request line as Apache, nginx, gunicorn, HAProxy, Envoy, Gorouter and graft log it, and the status if
	// it comes next.
	quotedRequest = regexp.MustCompile(`"([A-Z][A-Z-]*) ((?:[^"\\]|\\.)+?) HTTP/[0-9.]+"(?:\s+([1-5][0-9][0-9])\b)?`)
	// bareRequest is a line of a list that someone has typed.
	bareRequest = regexp.MustCompile(`^(?:([A-Z][A-Z-]*)\s+)?((?:/|https?://)\S*)(?:\s+HTTP/[0-9.]+)?$`)
	// escape is how those logs write a quote, a backslash or a byte that cannot be printed.
	escape = regexp.MustCompile(`\\(?:x[0-9A-Fa-f]{2}|["\\])`)
	// pattern is what graft logs in place of a path with a secret in it.
	pattern = regexp.MustCompile(`^[^?]*/\{\w+\}`)
)

func (m *Mix) readLog(in *bufio.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	at := place{unit: "line"}
	for lines.Scan() {
		at.number++
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff")) // files that were joined keep their marks
		if line == "" || line[0] == '#' {
			continue
		}
		switch req, ok := parseLine(line, true); {
		case !ok:
			m.skip(at, skipUnread)
		case pattern.MatchString(req.Target):
			m.skip(at, skipRedacted)
		default:
			if err := m.add(at, req); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than 1 MB", at.number+1)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", at.number+1, err)
	}
	return nil
}

// scanLines ends a line at LF, CRLF or CR.
func scanLines(data []byte, atEOF bool) (int, []byte, error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && data[i] == '\r' && i+1 < len(data) && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// parseLine finds the request in a line. If unwrap is set, the line may be inside a record of Docker's or the journal's.
func parseLine(line string, unwrap bool) (load.Request, bool) {
	// Before the record there may be a syslog head.
	if i := strings.IndexByte(line, '{'); i >= 0 && strings.HasSuffix(line, "}") {
		var record map[string]any
		if json.Unmarshal([]byte(line[i:]), &record) == nil {
			if req, ok := parseRecord(record); ok || !unwrap {
				return req, ok
			}
			if req, ok := parseLine(strings.TrimSpace(text(record, "log", "message", "MESSAGE", "msg")), false); ok || i == 0 {
				return req, ok
			}
		}
	}
	if found := quotedRequest.FindStringSubmatch(line); found != nil {
		status, _ := strconv.Atoi(found[3])
		return load.Request{Method: strings.Clone(found[1]), Target: escape.ReplaceAllStringFunc(found[2], unescape), Status: status}, true
	}
	return parseBare(line)
}

func parseBare(line string) (load.Request, bool) {
	found := bareRequest.FindStringSubmatch(line)
	if found == nil {
		return load.Request{}, false
	}
	if found[1] == "" {
		found[1] = "GET"
	}
	return load.Request{Method: found[1], Target: found[2]}, true
}

func unescape(s string) string {
	if c, err := strconv.ParseUint(s[2:], 16, 8); err == nil {
		return string([]byte{byte(c)})
	}
	return s[1:]
}

// parseRecord knows the names that graft, nginx, Caddy, Traefik and Envoy give to the fields of a JSON line.
func parseRecord(record map[string]any) (req load.Request, ok bool) {
	fields := record
	if inner, nested := record["request"].(map[string]any); nested {
		fields = inner
	}
	req.Method = text(fields, "method", "request_method", "RequestMethod")
	req.Target = text(fields, "request_uri", "RequestPath")
	if line := text(record, "request"); req.Method == "" || req.Target == "" {
		if whole, ok := parseBare(line); ok && (req.Method == "" || whole.Method == req.Method) && !strings.HasPrefix(line, "/") {
			req = whole
		}
	}
	if req.Target == "" {
		req.Target = text(fields, "uri", "path", "url", "request")
		if query := text(fields, "query", "query_string", "args"); query != "" && query != "-" && !strings.Contains(req.Target, "?") {
			req.Target += "?" + strings.TrimPrefix(query, "?")
		}
	}
	req.Status, _ = strconv.Atoi(text(record, "status", "DownstreamStatus", "response_code"))
	return req, req.Method != "" && req.Target != ""
}

// text returns the first of the named fields that is a string or a number.
func text(record map[string]any, names ...string) string {
	for _, name := range names {
		switch value := record[name].(type) {
		case string:
			return value
		case float64:
			return strconv.FormatFloat(value, 'f', -1, 64)
		}
	}
	return ""
}
