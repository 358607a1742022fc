package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A pass stands in for the admin token, which never reaches a browser or a log. It is "EXPIRY.SIGNATURE", signed with
// the token, so it outlasts a restart or an upgrade and ends with the token.
type pass struct {
	purpose string
	life    time.Duration
}

var (
	// ticket is in a link, where logs and a browser's history keep it. All that it can do is get a session.
	ticket = pass{"dashboard ticket", time.Hour}
	// session opens the part of the API that the dashboard uses.
	session = pass{"dashboard session", 24 * time.Hour}
)

func (p pass) issue(token string, now time.Time) string {
	return p.sign(token, now.Add(p.life).Unix())
}

func (p pass) sign(token string, expiry int64) string {
	mac := hmac.New(sha256.New, []byte(token))
	fmt.Fprint(mac, p.purpose, " until ", expiry)
	return fmt.Sprint(expiry, ".", base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18]))
}

func (p pass) valid(given, token string, now time.Time) bool {
	text, _, _ := strings.Cut(given, ".")
	expiry, err := strconv.ParseInt(text, 10, 64)
	return err == nil && now.Unix() < expiry && hmac.Equal([]byte(given), []byte(p.sign(token, expiry)))
}

// link has its ticket in the fragment, which a browser sends to no server and puts in no Referer.
func link(address, token string) string {
	if bound, err := netip.ParseAddrPort(address); err == nil && bound.Addr().IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", fmt.Sprint(bound.Port()))
	}
	u := url.URL{Scheme: "http", Host: address, Path: dashboardPath + "/", Fragment: "ticket:" + ticket.issue(token, time.Now())}
	return u.String()
}

// Link returns a URL that opens the dashboard for the next hour.
func (s *Server) Link() string { return link(s.Address(), s.folder.token) }

// Link returns a URL that opens the running gateway's dashboard for the next hour.
func (c Client) Link() (string, error) {
	address, token, err := find(c.Data)
	if err != nil {
		return "", err
	}
	return link(address, token), nil
}
