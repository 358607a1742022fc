package gateway

import (
	"fmt"
	"testing"
)

func TestFirstRequestsOfTheirKindHaveALimit(t *testing.T) {
	traffic, x := new(Traffic), new(exchange)
	isFirst := func(kind int) bool {
		x.path.Parse(fmt.Append(nil, "/kind", kind))
		return traffic.isFirst(x)
	}
	for kind := range 500 {
		if !isFirst(kind) || isFirst(kind) {
			t.Fatalf("kind %d is not counted just once", kind)
		}
	}
	if isFirst(500) {
		t.Error("one more was counted")
	}
	if traffic.tick(); !isFirst(500) {
		t.Error("it was not counted in the next second")
	}
}
