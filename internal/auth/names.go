package auth

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"graft/internal/message"
)

const (
	// MaxLogin bounds the body of a login request, which is read before it is sent on.
	MaxLogin = 64 << 10
	maxNames = 4
)

// User says where a login request names its account.
type User struct {
	// Field is of JSON, a form or the query, with dots into objects. It is "" for Basic authentication.
	Field string
}

func unreadable(status int, text string) *Refusal { return &Refusal{Status: status, Text: text} }

var (
	refuseCoded     = unreadable(http.StatusUnsupportedMediaType, "a login must not be compressed, or in a character set that ASCII is not part of")
	refuseGarbled   = unreadable(http.StatusBadRequest, "the login is malformed")
	refuseManyNames = unreadable(http.StatusBadRequest, "the login names too many accounts")
)

// Names returns every name that an application might find in a login request. Frameworks merge the query, forms and JSON, and
// differ on which of two fields wins, so all are read, whichever is configured. A request that could hide a name is refused.
func (u User) Names(req *message.Request, body []byte) ([]string, *Refusal) {
	f := finder{letters: letters(u.Field)}
	if u.Field == "" {
		f.basic(req.Header)
	} else {
		f.body(req.Header, body)
		f.form(req.Query())
	}
	return f.names, f.refusal
}

type finder struct {
	letters string // of the field
	names   []string
	refusal *Refusal
}

func (f *finder) add(name string) {
	switch {
	case name == "" || slices.Contains(f.names, name):
	case len(f.names) == maxNames:
		f.refusal = refuseManyNames
	default:
		f.names = append(f.names, name)
	}
}

// letters returns what is left of a field's name whichever way it is punctuated, as user.email, user[email] or User_Email.
func letters(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

func (f *finder) basic(h message.Header) {
	for i := range h {
		words := bytes.Fields(h[i].Value)
		if !h[i].Is("Authorization") || len(words) == 0 || !bytes.HasPrefix(bytes.ToLower(words[0]), []byte("basic")) {
			continue
		}
		plain, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(words[len(words)-1], "="))
		if err != nil || len(words) != 2 || len(words[0]) != len("basic") {
			f.refusal = refuseGarbled // a lenient decoder skips what does not belong
		}
		name, _, _ := bytes.Cut(plain, []byte(":"))
		f.add(string(name))
	}
}

func (f *finder) body(h message.Header, body []byte) {
	if len(body) == 0 {
		return
	}
	var kind string
	var parameters map[string]string
	for i := range h {
		switch field := &h[i]; {
		case message.SameVariable(field.Name, "Content-Encoding") && !message.EqualFold(field.Value, "identity"):
			f.refusal = refuseCoded
		case message.SameVariable(field.Name, "Content-Type") && len(field.Value) > 0:
			if kind != "" {
				f.refusal = refuseGarbled
			}
			kind, parameters = f.mediaType(string(field.Value))
		}
	}
	text := bytes.TrimSpace(bytes.TrimPrefix(body, byteOrderMark))
	saysJSON := strings.HasSuffix(kind, "json")
	switch {
	case f.refusal != nil:
	case strings.HasPrefix(kind, "multipart/"):
		f.multipart(body, parameters["boundary"])
	case bytes.IndexByte(body[:min(len(body), 4)], 0) >= 0: // Python finds UTF-16 and UTF-32 in JSON by itself
		f.refusal = refuseCoded
	case !saysJSON && !bytes.HasPrefix(text, []byte("{")):
		f.form(body)
	case !json.Valid(text):
		f.refusal = refuseGarbled
	default:
		if f.object(text, f.letters); !saysJSON {
			f.form(body)
		}
	}
}

// asciiSets begin the names of the character sets in which an ASCII name is itself.
var asciiSets = strings.Fields("utf-8 utf8 us-ascii ascii iso-8859- latin windows-125 shift_jis euc- gb2312 gbk big5 koi8")

var (
	boundaryParameter = regexp.MustCompile(`(?i)boundary\s*[*=]`)
	nameParameter     = regexp.MustCompile(`(?i)[;"\s]name\s*[*=]`)
	wideEscapes       = regexp.MustCompile(`(%u[[:xdigit:]]{4})+`)
)

// WithoutWideEscapes returns a form with ordinary escapes in place of each %uXXXX, which CGI.pm reads as UTF-16.
func WithoutWideEscapes(form []byte) []byte {
	if !bytes.Contains(form, []byte("%u")) {
		return form
	}
	return wideEscapes.ReplaceAllFunc(form, func(run []byte) []byte {
		var units []uint16
		for escape := range slices.Chunk(run, len("%u0000")) {
			unit, _ := strconv.ParseUint(string(escape[len("%u"):]), 16, 16)
			units = append(units, uint16(unit))
		}
		return []byte(url.QueryEscape(string(utf16.Decode(units))))
	})
}

func (f *finder) mediaType(text string) (kind string, parameters map[string]string) {
	kind, parameters, err := mime.ParseMediaType(text)
	// Some find the boundary by searching the whole field, whatever its type and its quotes, and few know "boundary*".
	if boundaries := len(boundaryParameter.FindAllString(text, 2)); err != nil || boundaries > 1 ||
		boundaries > 0 && !strings.HasPrefix(kind, "multipart/") && strings.Contains(strings.ToLower(text), "multipart") {
		f.refusal = refuseGarbled
	}
	if set := strings.ToLower(parameters["charset"]); set != "" && !slices.ContainsFunc(asciiSets, func(s string) bool { return strings.HasPrefix(set, s) }) {
		f.refusal = refuseCoded
	}
	return kind, parameters
}

// form reads it both with and without CGI.pm's escapes.
func (f *finder) form(text []byte) {
	f.pairs(text)
	if other := WithoutWideEscapes(text); !bytes.Equal(other, text) {
		f.pairs(other)
	}
}

// pairs reads a form both with and without ";" between fields, as CGI.pm and older Pythons have it.
func (f *finder) pairs(text []byte) {
	decode := func(b []byte) string {
		return string(message.AppendUnescaped(nil, bytes.ReplaceAll(b, []byte("+"), []byte(" "))))
	}
	for _, separators := range []string{"&", "&;"} {
		for pair := range bytes.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			if name, value, _ := bytes.Cut(pair, []byte("=")); letters(decode(name)) == f.letters {
				f.add(decode(value))
			}
		}
	}
}

func (f *finder) multipart(body []byte, boundary string) {
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the body was cut short
			return
		}
		var value []byte
		if err == nil {
			value, err = io.ReadAll(part)
		}
		if err != nil || part.FormName() == "" || len(part.Header["Content-Disposition"]) > 1 ||
			len(nameParameter.FindAllString(part.Header.Get("Content-Disposition"), 2)) > 1 {
			f.refusal = refuseGarbled
			return
		}
		if letters(part.FormName()) != f.letters {
			continue
		}
		for _, kind := range part.Header["Content-Type"] {
			f.mediaType(kind)
		}
		for _, coding := range part.Header["Content-Transfer-Encoding"] {
			if !slices.Contains([]string{"7bit", "8bit", "binary"}, strings.ToLower(coding)) {
				f.refusal = refuseCoded
			}
		}
		f.add(string(value))
	}
}

// object goes through valid JSON member by member, since a map would keep only one of two with the same name. want is the
// letters of the rest of the field's path.
func (f *finder) object(text []byte, want string) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return
	}
	for decoder.More() {
		token, err := decoder.Token()
		var value json.RawMessage
		if errors.Join(err, decoder.Decode(&value)) != nil {
			return
		}
		name, _ := token.(string)
		rest, begins := strings.CutPrefix(want, letters(name))
		switch {
		case !begins || rest == want:
		case rest != "":
			f.object(value, rest)
		case value[0] == '{' || value[0] == '[': // some take these for a query, or for a list of names
			f.refusal = refuseGarbled
		case json.Unmarshal(value, &name) != nil:
			f.add(string(value))
		case value[0] == '"':
			f.add(name)
		}
	}
}
