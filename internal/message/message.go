// Package message is the neutral form of an HTTP request and response. Every protocol decodes into it and
// encodes from it, so that the gateway has one pipeline.
//
// A message holds end-to-end fields only, in the order and case in which they were sent. What the hop-by-hop
// fields said is carried in struct fields instead.
package message

// Unknown is the Length of a body whose size was not declared.
const Unknown = -1

// Request is the head of a request. Its slices point into Storage, so they last until the Request is reused.
type Request struct {
	Method []byte
	// Target is the path and query exactly as sent, or "*".
	Target []byte
	// Host is the value of the Host field; nil if an HTTP/1.0 client sent none.
	Host   []byte
	Header Header
	// Length is the size of the body, or Unknown.
	Length int64
	// Old marks HTTP/1.0: the client knows neither chunks nor interim responses.
	Old bool
	// Close means that the connection ends with this exchange.
	Close bool
	// Upgrade means that the client offers the protocols in the Upgrade field.
	Upgrade bool
	// Continue means that the client may hold its body back until it gets a 100.
	Continue bool

	Storage []byte
}

// IsHead reports whether the response to r has no body whatever its fields say.
func (r *Request) IsHead() bool { return string(r.Method) == "HEAD" }

// Path returns Target without its query.
func (r *Request) Path() []byte {
	path, _ := cut(r.Target, '?')
	return path
}

// Query returns what follows the first "?" of Target.
func (r *Request) Query() []byte {
	_, query := cut(r.Target, '?')
	return query
}

// CopyFrom makes r a copy of src that shares no memory with it, reusing r's own.
func (r *Request) CopyFrom(src *Request) {
	header, storage := r.Header[:0], r.Storage
	*r = *src
	s := newArena(storage, len(src.Method)+len(src.Target)+len(src.Host)+src.Header.size())
	r.Method, r.Target, r.Host = s.add(src.Method), s.add(src.Target), s.add(src.Host)
	r.Header = s.addHeader(header, src.Header)
	r.Storage = s
}

// Response is the head of a response. Its slices point into Storage, so they last until the Response is reused.
type Response struct {
	Status int
	Reason []byte
	Header Header
	// Length is the size of the body that follows, or Unknown. It is 0 in answer to HEAD and with 1xx, 204 and
	// 304, even where a Content-Length field gives the size of the resource.
	Length int64
	// Chunked means that the sender declared chunks, which it may do with no body, in answer to HEAD.
	Chunked bool
	// Close means that the connection ends with this exchange.
	Close bool

	Storage []byte
}

// Interim reports whether another response follows this one. A 101 is final: it ends HTTP on the connection.
func (r *Response) Interim() bool { return r.Status < 200 && r.Status != 101 }

// CopyFrom makes r a copy of src that shares no memory with it, reusing r's own.
func (r *Response) CopyFrom(src *Response) {
	header, storage := r.Header[:0], r.Storage
	*r = *src
	s := newArena(storage, len(src.Reason)+src.Header.size())
	r.Reason = s.add(src.Reason)
	r.Header = s.addHeader(header, src.Header)
	r.Storage = s
}

// Source yields a body as it arrives, without its framing.
type Source interface {
	// Next returns the next piece, which is not empty and lasts until the next call of any method. After the last
	// piece it returns io.EOF, and Trailer is complete.
	Next() ([]byte, error)
	// Ready reports whether Next would return without waiting for the peer.
	Ready() bool
	// Trailer returns the fields that followed the body.
	Trailer() Header
}

// Sink takes a body and frames it for its protocol.
type Sink interface {
	// Write takes a piece, and may hold a copy of it back until Flush or End.
	Write(piece []byte) error
	// Flush sends all that is held back, the head included.
	Flush() error
	// End completes the message and sends it.
	End(trailer Header) error
}

// arena is storage with room for all that will be added, so that earlier slices of it stay in place.
type arena []byte

func newArena(storage []byte, size int) arena {
	if cap(storage) < size {
		return make([]byte, 0, size+size/4)
	}
	return storage[:0]
}

func (a *arena) add(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := len(*a)
	*a = append(*a, b...)
	return (*a)[start:len(*a):len(*a)]
}

func (a *arena) addHeader(dst, src Header) Header {
	for i := range src {
		f := &src[i]
		dst = append(dst, Field{Name: a.add(f.Name), Value: a.add(f.Value), Line: a.add(f.Line)})
	}
	return dst
}
