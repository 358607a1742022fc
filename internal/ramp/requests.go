package ramp

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"graft/internal/message"
	"graft/internal/ramp/load"
	"graft/internal/ramp/mix"
	"graft/internal/ramp/result"
)

// Requests is what to send to every target: one request, or the mix in a file.
type Requests struct {
	Method, Host string
	Header       []load.Field
	Body         []byte

	file string
	mix  *mix.Mix
}

// NewRequests checks a request as the command line gives it. Each of headers is "Name: value".
func NewRequests(method, host string, headers []string, body []byte) (*Requests, error) {
	r := &Requests{Method: strings.ToUpper(cmp.Or(method, "GET")), Host: host, Body: body}
	if !message.IsToken(r.Method) || r.Method == "CONNECT" {
		return nil, fmt.Errorf("--method: %q cannot be sent", method)
	}
	for i, line := range headers {
		name, value, found := strings.Cut(line, ":")
		value = strings.Trim(value, " \t")
		switch lower := strings.ToLower(name); {
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("--header number %d is not one line of the form 'Name: value'", i+1) // it may hold a secret
		case lower == "content-length" || lower == "transfer-encoding":
			return nil, fmt.Errorf("--header: %s is worked out from the body", name)
		case lower == "host":
			r.Host = cmp.Or(host, value)
		default:
			r.Header = append(r.Header, load.Field{Name: name, Value: value})
		}
	}
	if !httpguts.ValidHostHeader(r.Host) {
		return nil, fmt.Errorf("--host: %q is not a host", r.Host)
	}
	return r, nil
}

// URL is that of a target.
type URL struct {
	origin *url.URL
	// rest is all after the host, as it was written, and target is that as a request line has it.
	rest, target string
}

// ParseURL checks the URL of a target.
func ParseURL(text string) (URL, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	// The path is sent as it is written, so only what comes before it has to parse.
	end := strings.IndexAny(rest+"/", "/?#")
	origin, err := url.Parse(scheme + "://" + rest[:end])
	if err != nil || origin.Scheme != "http" && origin.Scheme != "https" || origin.Hostname() == "" || !httpguts.ValidHostHeader(origin.Host) {
		return URL{}, fmt.Errorf("%q is not a URL such as http://127.0.0.1:5000/path", text[strings.LastIndexByte(text, '@')+1:])
	}
	target, _ := mix.OriginForm(text)
	return URL{origin, rest[end:], target}, nil
}

// String returns the URL without its user and password.
func (u URL) String() string { return u.origin.Scheme + "://" + u.origin.Host + u.rest }

// ReadMix takes the requests from an access log or a HAR file, and returns notes on what it did not take. Fields that were
// given replace those of the same name. If plain is set, replies are not asked for compressed.
func (r *Requests) ReadMix(file string, urls []URL, writes, plain bool) (notes []string, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	options := mix.Options{Writes: writes, Hosts: []string{r.Host}}
	for _, u := range urls {
		options.Hosts = append(options.Hosts, u.origin.Host)
	}
	if r.mix, err = mix.Read(f, options); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	r.file = filepath.Base(file)
	credentials := slices.ContainsFunc(urls, func(u URL) bool { return u.origin.User != nil })
	for i := range r.mix.Requests {
		req := &r.mix.Requests[i]
		req.Header = slices.DeleteFunc(req.Header, func(f load.Field) bool {
			return load.Has(r.Header, f.Name) || plain && strings.EqualFold(f.Name, "Accept-Encoding") || credentials && strings.EqualFold(f.Name, "Authorization")
		})
		if len(req.Body) == 0 && !message.IsRead(req.Method) {
			req.Body = r.Body
		}
	}
	return append([]string{r.Describe()}, r.mix.Notes()...), nil
}

// Describe says what is sent, with nothing that may be secret.
func (r *Requests) Describe() string {
	if r.mix == nil {
		return r.Method
	}
	text := result.Number(len(r.mix.Requests))
	if r.mix.Found > len(r.mix.Requests) {
		text += " of the " + result.Number(r.mix.Found)
	}
	if text += " requests"; r.mix.Host != "" {
		text += " for " + r.mix.Host
	}
	return text + " from " + r.file
}

// Target aims the requests at a URL. With a mix, its path goes before each of theirs.
func (r *Requests) Target(u URL, options load.Options) (Target, error) {
	options.URL, options.Host, options.Extra = u.origin, r.Host, slices.Clone(r.Header)
	options.Requests = []load.Request{{Method: r.Method, Target: u.target, Body: r.Body}}
	if r.mix != nil {
		if strings.Contains(u.target, "?") {
			return Target{}, errors.New("with --requests, a URL cannot have a query")
		}
		options.Requests, options.Prefix = r.mix.Requests, strings.TrimSuffix(u.target, "/")
	}
	if u.origin.User != nil && !load.Has(r.Header, "Authorization") {
		options.Extra = append(options.Extra, load.Field{Name: "Authorization", Value: basic(u.origin.User)})
	}
	// Many firewalls turn away a request with no User-Agent, and this one lets a log tell the load from real traffic.
	if !load.Has(r.Header, "User-Agent") && !slices.ContainsFunc(options.Requests, func(req load.Request) bool { return load.Has(req.Header, "User-Agent") }) {
		options.Extra = append(options.Extra, load.Field{Name: "User-Agent", Value: "graft-ramp"})
	}
	return Target{Name: u.origin.Host + strings.TrimSuffix(u.target, "/"), URL: u.String(), Options: options}, nil
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
