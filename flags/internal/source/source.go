// Package source fetches a datafile from a path or a URL, and keeps the last good copy on disk.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"graft/internal/yamltext"
)

// MaxSize is the largest datafile, after any content coding is undone.
const MaxSize = 64 << 20

const (
	timeout      = 10 * time.Second
	maxRedirects = 5
	// dateTrust is how long requests stay conditional on a date alone. Many servers answer 304 for any file that is not
	// newer, and so would hide for good an earlier datafile that was put back.
	dateTrust = 10 * time.Minute
)

// ErrUnchanged is a server's answer that its datafile is the one last accepted.
var ErrUnchanged = errors.New("the datafile has not changed")

// Source is where a datafile comes from. It is for one goroutine at a time.
type Source struct {
	location string
	path     string   // absolute, since daemons change their folder
	url      *url.URL // nil for a file
	token    string
	client   *http.Client

	fetched, accepted validators
}

type validators struct {
	etag, modified string
	received       time.Time
}

// New returns the source at a path or an http or https URL. token is sent to the latter, if it is not empty.
func New(location, token string, client *http.Client) (*Source, error) {
	s := &Source{location: location, token: token, client: client}
	if location == "" {
		return nil, errors.New("no datafile is named: give a path or a URL")
	}
	var err error
	if strings.Contains(location, "://") {
		s.url, err = ParseURL(location)
	} else {
		s.path, err = filepath.Abs(location)
	}
	return s, err
}

// ParseURL accepts an http or https URL. Its errors leave the URL out, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("a URL must be http://HOST/... or https://HOST/..., with special characters escaped")
	}
	return u, nil
}

// NewClient returns an HTTP client that follows redirects only within the server that it was sent to.
func NewClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second},
		Timeout:   timeout,
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			switch first := via[0]; {
			case next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host:
				return fmt.Errorf("redirected to %s://%s, which is not the server that was configured", next.URL.Scheme, next.URL.Host)
			case next.Method != first.Method || len(via) > maxRedirects:
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// Do makes a request, with errors that leave the URL out.
func Do(client *http.Client, req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return resp, err
}

// String names the source without the credentials or query of a URL.
func (s *Source) String() string {
	if s.url == nil {
		return s.location
	}
	return s.url.Scheme + "://" + s.url.Host + s.url.EscapedPath()
}

// IsFile reports whether the source is a path.
func (s *Source) IsFile() bool { return s.url == nil }

// Fetch returns the datafile, or ErrUnchanged. ctx bounds only the network.
func (s *Source) Fetch(ctx context.Context) ([]byte, error) {
	if s.url == nil {
		return readFile(s.path)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.location, nil)
	if err != nil {
		return nil, err
	}
	if s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	if s.accepted.etag != "" {
		req.Header.Set("If-None-Match", s.accepted.etag)
	}
	if s.accepted.modified != "" && time.Since(s.accepted.received) < dateTrust {
		req.Header.Set("If-Modified-Since", s.accepted.modified)
	}
	resp, err := Do(s.client, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified && (s.accepted.etag != "" || s.accepted.modified != "") {
		return nil, ErrUnchanged
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	s.fetched = validators{resp.Header.Get("ETag"), resp.Header.Get("Last-Modified"), time.Now()}
	// A file that changed in the second in which it was served can change again unseen (RFC 9110, section 8.8.2.2).
	if s.fetched.modified == resp.Header.Get("Date") {
		s.fetched.modified = ""
	}
	return read(resp.Body)
}

// Accept says that the datafile last fetched is good, so later requests are conditional on it. A bad one is fetched
// again, and so goes on being reported.
func (s *Source) Accept() { s.accepted = s.fetched }

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // callers name the file
	}
	defer f.Close()
	return read(f)
}

func read(r io.Reader) ([]byte, error) {
	data, err := yamltext.Read(r, MaxSize)
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the datafile is over %d MiB", MaxSize>>20)
	}
	return data, err
}
