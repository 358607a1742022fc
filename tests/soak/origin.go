//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/coder/websocket"
)

// content returns the bytes that belong to a request's id, so that a part of any other reply is told from them.
func content(id string, size int) []byte {
	bytes := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(id))).Read(bytes)
	return bytes
}

// receipt is what an origin says that it was sent. Its reply is that, and then as much content as was asked for.
func receipt(method, target, key, user string, body []byte) []byte {
	return fmt.Appendf(nil, "%s %s key=%s user=%s body=%d:%08x\n", method, target, key, user, len(body), crc32.ChecksumIEEE(body))
}

type origin struct {
	name    string
	journal *os.File
}

func serveOrigin(name string) error {
	journal, err := os.OpenFile(journalFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: loopback(ports[name]), Handler: &origin{name, journal}, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server.ListenAndServe()
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, query := path.Base(r.URL.Path), r.URL.Query()
	w.Header().Set("X-Origin", o.name)
	if r.Header.Get("Upgrade") != "" {
		echo(w, r)
		return
	}
	if query.Has("hang") {
		<-r.Context().Done()
		return
	}
	// A write counts from its head on, so that one which is sent again after a part of its body is caught too.
	if r.Method == http.MethodPost {
		if _, err := o.journal.WriteString(id + " " + o.name + "\n"); err != nil {
			panic(err)
		}
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	size, _ := strconv.Atoi(query.Get("size"))
	reply := append(receipt(r.Method, r.RequestURI, r.Header.Get("X-Key"), r.Header.Get("X-User"), body), content(id, size)...)
	if query.Has("differ") && sideOf(o.name) == "go" {
		w.Header().Set("X-Differs-"+query.Get("differ"), id)
	}
	w.Header().Set("X-Id", id)
	w.Header().Set("Content-Type", "application/octet-stream")
	if !query.Has("chunked") {
		w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	}
	if _, password, _ := r.BasicAuth(); password == "wrong" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_, _ = w.Write(reply)
}

func echo(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

// sideOf returns what an origin is one of: "legacy", "go", or a registered application.
func sideOf(origin string) string {
	side, _, _ := strings.Cut(strings.TrimPrefix(origin, "function-"), "-")
	return side
}
