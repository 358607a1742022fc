package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"graft/internal/testrig"
)

// A request that waits for its upstream has no goroutine, so each way in which that wait can end has to wake it.
func TestAParkedRequestIsWoken(t *testing.T) {
	t.Run("by its timeout", func(t *testing.T) {
		l := newLine(t, "")
		l.again()
		must(t, l.Reload(l.parse(bare+"timeouts: {upstream: 30ms}", l.origin)))
		l.request(get)
		l.client.response(http.StatusGatewayTimeout)
		l.serverIsClosed()
	})
	t.Run("by its client's reset, which the next client does not inherit", func(t *testing.T) {
		l := newLine(t, "")
		for range 5 {
			l.again()
			l.request(get)
			l.client.reset()
			l.serverIsClosed()
			l.client = l.dial()
		}
	})
	t.Run("by its server's reset", func(t *testing.T) {
		l := newLine(t, "")
		l.again()
		l.request(get)
		l.server.reset()
		l.server = l.origin.accept()
		l.server.expect(get)
		l.respond(ok)
	})
	t.Run("by nothing that its client sends", func(t *testing.T) {
		const next = "GET /next HTTP/1.1\nHost: h\n\n"
		l := newLine(t, "")
		l.request(get)
		l.client.send(next)
		l.client.closeWrite()
		l.respond(ok)
		l.server.expect(next)
		l.respond(ok)
		l.client.expectEnd()
	})
}

// Enough clients are busy for batches to form. Some pipeline, some reset, and the sizes lie on both sides of what is read ahead
// and held.
func TestBusyClientsGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	text := func(client, turn int) string {
		return strings.Repeat(fmt.Sprintf("%03d.%03d ", client, turn), []int{1, 230, 245, 260, 700}[(client+turn)%5])
	}
	r := start(t, bare, testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Header.Get("Text")+string(content))
	}))
	together(24, func(client int) {
		c, err := net.Dial("tcp", r.Addresses()[0])
		if err != nil {
			t.Error(err)
			return
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(patience))
		answers, depth := bufio.NewReader(c), 1+client%3
		for first := 0; first < 24; first += depth {
			for turn := first; turn < first+depth; turn++ {
				if sent := text(client, turn) + "$"; turn%2 == 0 {
					_, _ = fmt.Fprintf(c, "GET / HTTP/1.1\r\nHost: h\r\nText: %s\r\n\r\n", sent)
				} else {
					_, _ = fmt.Fprintf(c, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", len(sent), sent)
				}
			}
			if client%4 == 3 && first >= client {
				_ = c.(*net.TCPConn).SetLinger(0)
				return
			}
			for turn := first; turn < first+depth; turn++ {
				resp, err := http.ReadResponse(answers, nil)
				if err != nil {
					t.Error(err)
					return
				}
				got, _ := io.ReadAll(resp.Body)
				_ = resp.Body.Close()
				equal(t, "answer", string(got), text(client, turn)+"$")
			}
		}
	})
}
