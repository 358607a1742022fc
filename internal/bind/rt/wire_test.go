package rt

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

// specimen has a field for each way of reading, and its codec is what the generator would write.
type specimen struct {
	Key    [3]byte
	Pair   [2]int64
	When   time.Time
	Cause  error
	Next   *specimen
	Parts  []specimen
	ByName map[string]float64
	Object *int
	Extra  any
}

func getRecord(c *Call) (v specimen) {
	c.Enter()
	c.Fill(v.Key[:])
	Array(c, v.Pair[:], (*Call).Int)
	v.When, v.Cause, v.Next, v.Parts = c.Time(), c.Err(), Pointer(c, getRecord), Slice(c, getRecord)
	v.ByName, v.Object, v.Extra = Map(c, (*Call).Text, (*Call).Float), Handle[*int](c), c.Any()
	c.Leave()
	return v
}

func putRecord(c *Call, v specimen) {
	c.Enter()
	c.PutBytes(v.Key[:])
	PutSlice(c, v.Pair[:], (*Call).PutInt)
	c.PutTime(v.When)
	c.PutErr(v.Cause)
	PutPointer(c, v.Next, putRecord)
	PutSlice(c, v.Parts, putRecord)
	PutMap(c, v.ByName, (*Call).PutString, (*Call).PutFloat)
	c.PutHandle(v.Object, v.Object != nil)
	c.PutAny(v.Extra)
	c.Leave()
}

var echoes = &Library{Functions: []func(*Call){
	func(c *Call) { v := c.Any(); c.End(); c.PutAny(v) },
	func(c *Call) { v := getRecord(c); c.End(); putRecord(c, v) },
}}

func written(put func(*Call)) message {
	c := new(Call)
	put(c)
	return c.out
}

// exchanged returns a finished exchange, and its reply without the count of handles.
func exchanged(library *Library, o *owner, op uint32, request message) (*Call, message) {
	c := &Call{library: library, owner: o, in: request}
	c.exchange(op)
	return c, message{c.out.data[:len(c.out.data)-4], c.out.blobs}
}

func randomAny(r *rand.Rand, depth int) any {
	text := strings.Repeat("\xff\x00é", []int{0, 1, minBlob/4 - 1, minBlob / 4}[r.IntN(4)])
	switch kind := r.IntN(7 + 2*min(depth, 1)); kind {
	case anyList:
		list := []any{}
		for range r.IntN(4) {
			list = append(list, randomAny(r, depth-1))
		}
		return list
	case anyMap:
		return map[string]any{text: randomAny(r, depth-1), "k": randomAny(r, depth-1)}
	default:
		return []any{nil, r.IntN(2) == 0, int(r.Uint64()), r.Uint64(), r.NormFloat64(), text, []byte(text)}[kind]
	}
}

func randomRecord(r *rand.Rand, depth int) specimen {
	v := specimen{Key: [3]byte{1, byte(r.Uint32())}, Pair: [2]int64{r.Int64(), -1}, When: time.Unix(r.Int64N(1e11), r.Int64N(1e9)).UTC(),
		Parts: []specimen{}, ByName: map[string]float64{"a": r.Float64()}, Extra: randomAny(r, 3)}
	if depth > 0 {
		next := randomRecord(r, depth-1)
		v.Next, v.Parts = &next, append(v.Parts, randomRecord(r, r.IntN(depth)))
	}
	return v
}

func TestValuesSurviveAndCutOnesAreRefused(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		v := randomRecord(r, r.IntN(3))
		request := written(func(c *Call) { putRecord(c, v) })
		_, reply := exchanged(echoes, newOwner(), 1, request)
		if got := getRecord(&Call{in: reply}); !reflect.DeepEqual(got, v) {
			t.Fatalf("got %v, wanted %v", got, v)
		}
		for _, wrong := range []message{
			{request.data[:r.IntN(len(request.data))], request.blobs},
			{append(bytes.Clone(request.data), 0), request.blobs},
			{request.data, append(request.blobs, nil)},
		} {
			if c, _ := exchanged(echoes, newOwner(), 1, wrong); c.status != statusBroken {
				t.Fatalf("a damaged message has the status %d", c.status)
			}
		}
	}
}

func TestNestedCountsCannotClaimMemory(t *testing.T) {
	const size = 1 << 20
	var request []byte
	for len(request) < size {
		request = binary.LittleEndian.AppendUint32(append(request, anyList), size/2)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c, reply := exchanged(echoes, newOwner(), 0, message{data: request})
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; c.status != statusBroken || !bytes.Contains(reply.data, []byte("nested more than")) || used > 128*size {
		t.Errorf("status %d after %d bytes: %q", c.status, used, reply.data)
	}
}

// FuzzExchange holds that any request is answered or refused, and that an answer is read back as itself.
func FuzzExchange(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, op := range []uint32{1, 1, 1, opRelease, opCount, opWait, opReturn, opCancel} {
		f.Add(op, written(func(c *Call) { putRecord(c, randomRecord(r, 1)) }).data, []byte("blob"), uint8(1))
		f.Add(uint32(0), written(func(c *Call) { c.PutAny(randomAny(r, 2)) }).data, []byte{}, uint8(0))
	}
	f.Fuzz(func(t *testing.T, op uint32, data, blob []byte, blobs uint8) {
		request := message{data: data}
		for range blobs % 8 {
			request.blobs = append(request.blobs, blob)
		}
		c, reply := exchanged(echoes, newOwner(), op, request)
		if c.status != statusDone && c.status != statusBroken {
			t.Fatalf("status %d: %s", c.status, reply.data)
		}
		if c.status == statusDone && op < 2 {
			if _, again := exchanged(echoes, newOwner(), op, reply); !reflect.DeepEqual(again, reply) {
				t.Fatalf("%x came back as %x", reply, again)
			}
		}
	})
}
