//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"net"
	"slices"

	"graft/bench/bind/work"
)

// The servers of the socket contenders. They number the works in the order of Contenders.pm.
const (
	digest = 1 + iota
	ackermann
	bump
	echo
)

var le = binary.LittleEndian

func serve(l net.Listener, talk func(net.Conn)) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer c.Close()
			talk(c)
		}()
	}
}

// framed makes one read and one write for a small call, and reuses its buffers.
func framed(c net.Conn) {
	r, head := bufio.NewReader(c), make([]byte, 5)
	var in, out []byte
	for {
		if _, err := io.ReadFull(r, head); err != nil {
			return
		}
		n := int(le.Uint32(head[1:]))
		in, out = slices.Grow(in[:0], n)[:n], append(out[:0], 0, 0, 0, 0)
		if _, err := io.ReadFull(r, in); err != nil {
			return
		}
		switch head[0] {
		case digest:
			sum := work.Digest(string(in))
			out = append(out, sum[:]...)
		case ackermann:
			out = le.AppendUint64(out, uint64(work.Ackermann(int(le.Uint64(in)), int(le.Uint64(in[8:])))))
		case bump:
			out = bumpPacked(out, in)
		case echo:
			out = append(out, work.Echo(in)...)
		default:
			work.Empty()
		}
		le.PutUint32(out, uint32(len(out)-4))
		if _, err := c.Write(out); err != nil {
			return
		}
	}
}

func bumpPacked(out, in []byte) []byte {
	var r work.Record
	numbers, floats, texts := r.Fields()
	for _, n := range numbers {
		*n, in = int64(le.Uint64(in)), in[8:]
	}
	for _, f := range floats {
		*f, in = math.Float64frombits(le.Uint64(in)), in[8:]
	}
	for _, s := range texts {
		end := 4 + le.Uint32(in)
		*s, in = string(in[4:end]), in[end:]
	}
	r = work.Bump(r)
	for _, n := range numbers {
		out = le.AppendUint64(out, uint64(*n))
	}
	for _, f := range floats {
		out = le.AppendUint64(out, math.Float64bits(*f))
	}
	for _, s := range texts {
		out = append(le.AppendUint32(out, uint32(len(*s))), *s...)
	}
	return out
}

// oneJSON answers one call.
func oneJSON(c net.Conn) {
	var m struct {
		Work   int          `json:"work,omitempty"`
		M      int          `json:"m,omitempty"`
		N      int          `json:"n,omitempty"`
		Text   string       `json:"text,omitempty"`
		Data   []byte       `json:"data,omitempty"`
		Record *work.Record `json:"record,omitempty"`
	}
	if json.NewDecoder(c).Decode(&m) != nil {
		return
	}
	switch m.Work {
	case digest:
		sum := work.Digest(m.Text)
		m.Data = sum[:]
	case ackermann:
		m.N = work.Ackermann(m.M, m.N)
	case bump:
		*m.Record = work.Bump(*m.Record)
	case echo:
		m.Data = work.Echo(m.Data)
	}
	_ = json.NewEncoder(c).Encode(m)
}
