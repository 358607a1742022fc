package rt

import "testing"

func readTexts(c *Call, request []byte) (a, b string) {
	c.reset()
	c.in.data = request
	return c.Text(), c.Text()
}

func TestAStringThatComesAgainIsNotAllocated(t *testing.T) {
	var c Call
	request := []byte("\x03\x00\x00\x00key\x03\x00\x00\x00ann")
	_, first := readTexts(&c, request)
	copy(request[11:], "bob")
	if key, second := readTexts(&c, request); key != "key" || first != "ann" || second != "bob" {
		t.Errorf("read %q, then %q and %q", first, key, second)
	}
	if n := testing.AllocsPerRun(10, func() { readTexts(&c, request) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
