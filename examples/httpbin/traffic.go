package main

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// A request is one kind of call that httpbin's users make. In each field, {n}
// stands for a small number, {id} for a large one and {user} for a user's name.
// None makes either side call out.
type request struct {
	line, header, body string
}

// secret starts every token and session id. Both sides echo them, and graft must not keep them.
const secret = "s3cr3t-"

var traffic = []request{
	// Fixed documents.
	{line: "GET /json"},
	{line: "HEAD /json"},
	{line: "GET /xml"},
	{line: "GET /html"},
	{line: "GET /robots.txt"},
	{line: "GET /deny"},
	{line: "GET /encoding/utf8"},
	{line: "GET /image/png"},
	{line: "GET /image/jpeg"},
	{line: "GET /image/svg"},
	{line: "GET /image/webp"},

	// Descriptions of the request.
	{line: "GET /get"},
	{line: "GET /get?page={n}&tag=a&tag=b"},
	{line: "OPTIONS /get", header: "Origin: http://shop.example"},
	{line: "GET /anything/orders/{id}", header: "Cookie: session=" + secret + "{id}"},
	{line: "GET /headers", header: "Authorization: Bearer " + secret + "{id}"},
	{line: "GET /ip"},
	{line: "GET /user-agent"},
	{line: "GET /response-headers?X-Page={n}"},

	// Generated and compressed bodies.
	{line: "GET /uuid"},
	{line: "GET /base64/SGVsbG8sIHdvcmxk"},
	{line: "GET /bytes/{n}?seed={id}"},
	{line: "GET /range/{n}"},
	{line: "GET /range/100", header: "Range: bytes=0-{n}"},
	{line: "GET /stream/{n}"},
	{line: "GET /gzip", header: "Accept-Encoding: gzip"},
	{line: "GET /deflate", header: "Accept-Encoding: deflate"},
	{line: "GET /brotli", header: "Accept-Encoding: br"},

	// Statuses, redirects and caching.
	{line: "GET /status/200"},
	{line: "GET /status/204"},
	{line: "GET /status/404"},
	{line: "GET /status/418"},
	{line: "GET /redirect/{n}"},
	{line: "GET /cache", header: `If-None-Match: "{id}"`},
	{line: "GET /no-such-page"},

	// Cookies and credentials.
	{line: "GET /cookies", header: "Cookie: session=" + secret + "{id}"},
	{line: "GET /cookies/set?theme=dark"},
	{line: "GET /bearer", header: "Authorization: Bearer " + secret + "{id}"},
	{line: "GET /bearer"},
	{line: "GET /basic-auth/demo/demo", header: "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("demo:demo"))},

	// Writes, which must reach Python alone.
	{line: "POST /post", header: "Content-Type: application/json", body: `{"user": "{user}", "order": {id}}`},
	{line: "PUT /put", header: "Content-Type: application/x-www-form-urlencoded", body: "quantity={n}"},
	{line: "PATCH /patch", header: "Content-Type: text/plain", body: "order {id}"},
	{line: "DELETE /delete?order={id}"},
}

func userName(n int) string { return fmt.Sprintf("user-%d", n) }

// fill returns the request as it is sent in the given pass over the traffic.
func (r request) fill(pass int) (method, path string, headers []string, body string) {
	user := userName(pass)
	values := strings.NewReplacer(
		"{n}", strconv.Itoa(1+pass%9),
		"{id}", strconv.Itoa(10007+7919*pass),
		"{user}", user,
	)
	method, path, _ = strings.Cut(values.Replace(r.line), " ")
	headers = []string{"X-User-Id: " + user}
	if r.header != "" {
		headers = append(headers, values.Replace(r.header))
	}
	return method, path, headers, values.Replace(r.body)
}
