package auth

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"graft/internal/message"
)

func TestNames(t *testing.T) {
	const (
		asJSON = "Content-Type: application/json"
		asForm = "Content-Type: application/x-www-form-urlencoded"
		asData = "Content-Type: multipart/form-data; boundary=B"
		part   = "--B\r\nContent-Disposition: form-data; name=\"name\"\r\n%s\r\nann\r\n--B--\r\n"
	)
	for _, c := range []struct{ field, fields, query, body, want string }{
		{"name", asJSON, "", `{"password": "x&name=y", "name": "\u0061nn", "other": {"name": "eve"}}`, "ann"},
		{"name", asJSON, "", "\ufeff" + `{"name": "eve", "NAME": "ann", "name": 17, "name": null}`, "eve ann 17"},
		{"user.email", asJSON, "", `{"user": {"email": "ann"}}`, "ann"},
		{"user.email", asForm, "", `user%5Bemail%5D=a%6En`, "ann"},
		{"name", asForm, "name=eve", `n%61me=ann&x=1;name=bob`, "ann bob eve"},
		{"name", asForm, "", `{"name": "ann", "x": "&name=bob&"}`, "ann bob"},
		{"name", "", "", `name=ann`, "ann"},
		{"name", asData, "", fmt.Sprintf(part, ""), "ann"},
		{"name", asJSON, "", `[1]`, ""},
		{"name", asForm, "", `%u006eame=ann`, "ann"},
		{"name", asForm, "name=%u0061nn%u0026%uD83D%uDE00", "", "%u0061nn%u0026%uD83D%uDE00 ann&😀"},
		{"name", `Content-Type: text/plain; a="multipart/form-data"; boundary=B`, "", fmt.Sprintf(part, ""), "400"},
		{"name", asData + "; boundary*=utf-8''C", "", "--C--\r\n" + fmt.Sprintf(part, ""), "400"},
		{"name", asData, "", strings.Replace(fmt.Sprintf(part, ""), `"name"`, `"name"; name*=utf-8''x`, 1), "400"},
		{"name", asData, "", strings.Replace(fmt.Sprintf(part, ""), `"name"`, `name; filename=a; filename*=utf-8''a`, 1), "ann"},
		{"name", asData, "", fmt.Sprintf(part, "Content-Transfer-Encoding: base64\r\n"), "415"},
		{"name", asData, "", fmt.Sprintf(part, "")[:60], "400"},
		{"name", asJSON, "", `{"name": "ann", "x": NaN}`, "400"},
		{"name", asJSON, "", `{"name": ["ann"]}`, "400"},
		{"name", asJSON, "", "{\x00}\x00", "415"},
		{"name", asForm + "; charset=cp037", "", "x", "415"},
		{"name", asJSON + "|Content-Encoding: gzip", "", "x", "415"},
		{"name", asJSON + "|" + asForm, "", "x", "400"},
		{"name", asForm, "", "name=a&name=b&name=c&name=d&name=e", "400"},
		{"", "Authorization: basic YW5uOnA6dw==", "name=eve", "", "ann"},
		{"", "Authorization: Basic YW!5uOnA6dw==", "", "", "400"},
		{"", "Authorization: Bearer x", "", "", ""},
	} {
		req := request(strings.Split(c.fields, "|")...)
		req.Target = []byte("/login?" + c.query)
		names, refusal := User{c.field}.Names(req, []byte(c.body))
		got := strings.Join(names, " ")
		if refusal != nil {
			got = fmt.Sprint(refusal.Status)
		}
		if got != c.want {
			t.Errorf("%q: %q", c, got)
		}
	}
}

// FuzzNames holds that whatever name the standard parsers find is found too, unless the request is refused.
func FuzzNames(f *testing.F) {
	for _, body := range []string{`{"name":"a","Name":"b"}`, "x=1&name=a+b%20", `{"x":"&name=a"}`} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		names, refusal := User{"name"}.Names(request(), []byte(body))
		var login struct{ Name string }
		_ = json.Unmarshal([]byte(body), &login)
		form, _ := url.ParseQuery(body)
		for _, name := range append(form["name"], login.Name) {
			if refusal == nil && name != "" && utf8.ValidString(body) && !slices.Contains(names, name) {
				t.Errorf("found %q, without %q", names, name)
			}
		}
	})
}

func TestJudge(t *testing.T) {
	toHome, badText := &Pattern{Location: &url.URL{Path: "/home"}}, &Pattern{Status: []int{2}, Body: "Wrong"}
	notOK, session := &Pattern{JSON: []Wanted{{"ok", []string{"false"}}}}, &Pattern{Cookie: "sid"}
	for i, c := range []struct {
		failure, success *Pattern
		status           int
		field, body      string
		want             string
	}{
		{nil, nil, 200, "", "", "succeeded"}, {nil, nil, 302, "", "", "succeeded"}, {nil, nil, 401, "", "", "failed"},
		{nil, nil, 400, "", "", ""}, {nil, nil, 503, "", "", ""},
		{badText, nil, 200, "", "<p>Wrong password", "failed"}, {badText, nil, 200, "", "Hello", "succeeded"}, {badText, nil, 200, "", "cut", "failed"},
		{notOK, nil, 200, "", `{"ok": false}`, "failed"}, {notOK, nil, 200, "", `{"ok": true}`, "succeeded"},
		{nil, toHome, 302, "Location: https://shop/home/?a", "", "succeeded"}, {nil, toHome, 302, "Location: /login?next=/home", "", "failed"},
		{nil, toHome, 502, "", "", ""}, {badText, toHome, 200, "", "Fill it in", ""},
		{nil, session, 200, "Set-Cookie: sid=1; HttpOnly", "", "succeeded"}, {nil, session, 200, "Set-Cookie: sid=1; Max-Age=0", "", "failed"},
		{nil, session, 200, "Set-Cookie: sid=1; expires=Thu, 01 Jan 1970 00:00:01 GMT", "", "failed"},
		{nil, session, 200, "Set-Cookie: sid=1; expires=Mon, 01-Jan-2001 00:00:00 GMT", "", "failed"},
		{nil, session, 200, "Set-Cookie: sid=1; Expires=Thu, 01 Jan 1970 00:00:01 GMT; Max-Age=60", "", "succeeded"},
		{nil, session, 200, "Set-Cookie: sid=1; Expires=Fri, 31 Dec 9999 23:59:59 GMT", "", "succeeded"},
		{nil, session, 200, `Set-Cookie: sid="a\054b"`, "", "succeeded"}, {nil, session, 200, `Set-Cookie: sid={"id":1}`, "", "succeeded"},
		{nil, session, 200, `Set-Cookie: sid=""`, "", "failed"}, {nil, session, 200, "Set-Cookie: other=1; sid=1", "", "failed"},
		{nil, session, 429, "", "", ""}, {badText, nil, 302, "Content-Encoding: gzip", "", "succeeded"},
	} {
		r := &Reply{Response: &message.Response{Status: c.status, Header: request(c.field).Header}}
		if err := r.SetBody([]byte(c.body), c.body != "cut"); err != nil {
			t.Errorf("case %d: %v", i, err)
		}
		if failed, succeeded := Judge(r, c.failure, c.success); failed != (c.want == "failed") || succeeded != (c.want == "succeeded") {
			t.Errorf("case %d: failed %v, succeeded %v", i, failed, succeeded)
		}
	}
}
