//go:build !race

package load

import "testing"

func TestARequestAllocatesNothing(t *testing.T) {
	g := generator(t.Context(), t, scripted(t, says(ok, true)), Options{Extra: []Field{{"Accept", "*/*"}}, Text: []byte("ok")})
	caller := g.newCaller()
	defer caller.close()
	if n := testing.AllocsPerRun(200, func() {
		if o := caller.call(&g.Requests[0]); o.kind != Right {
			t.Fatal(o)
		}
	}); n > 0 {
		t.Errorf("%v allocations a request", n)
	}
}
