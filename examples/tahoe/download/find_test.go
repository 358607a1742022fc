package download

import (
	"slices"
	"testing"

	"graft/examples/tahoe/chk"
)

func TestTheOrderInWhichSharesAreTried(t *testing.T) {
	failed, busy, idle := new(node), new(node), new(node)
	r := &reading{
		cap:    &chk.Cap{Needed: 3, Total: 10},
		active: []*share{{place: place{busy, 1}}, {place: place{busy, 2}}},
		failed: []*node{failed},
		spare:  []place{{failed, 0}, {idle, 1}, {busy, 3}, {idle, 9}, {idle, 8}},
	}
	var got []int
	for i := r.best(); i >= 0; i = r.best() {
		got, r.spare = append(got, r.spare[i].number), slices.Delete(r.spare, i, i+1)
	}
	if want := []int{8, 9, 3, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
