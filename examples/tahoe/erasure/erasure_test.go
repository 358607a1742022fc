package erasure

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func TestParityIsZfecs(t *testing.T) {
	var blocks [][]byte
	for number := range 10 {
		share, err := os.ReadFile(fmt.Sprint("../testdata/", number))
		if err != nil {
			t.Fatal(err)
		}
		blocks = append(blocks, share[48:][:32]) // the first block, after the file's header and the share's
	}
	got, err := Encode(3, 10, blocks[:3], []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9})
	if err != nil || !slices.EqualFunc(got, blocks, bytes.Equal) {
		t.Errorf("got %x, %v; want %x", got, err, blocks)
	}
}

func TestAnyKBlocksGiveTheData(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for _, shape := range [][2]int{{1, 1}, {1, 4}, {3, 3}, {3, 10}, {7, 10}, {25, 100}, {3, 256}} {
		k, n := shape[0], shape[1]
		for range 10 {
			data, size := make([][]byte, k), 1+random.IntN(200)
			for i := range data {
				data[i] = make([]byte, size)
				_, _ = source.Read(data[i])
			}
			numbers := random.Perm(n)[:k]
			some, err := Encode(k, n, data, numbers)
			if err != nil {
				t.Fatal(shape, err)
			}
			if got, err := Decode(k, n, some, numbers); err != nil || !slices.EqualFunc(got, data, bytes.Equal) {
				t.Fatalf("%v from %v: %v", shape, numbers, err)
			}
		}
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	two := [][]byte{{1}, {2}}
	for name, call := range map[string]func() ([][]byte, error){
		"k above n":      func() ([][]byte, error) { return Encode(2, 1, two, nil) },
		"n above 256":    func() ([][]byte, error) { return Encode(2, 257, two, nil) },
		"too few":        func() ([][]byte, error) { return Encode(3, 4, two, nil) },
		"uneven":         func() ([][]byte, error) { return Encode(2, 4, [][]byte{{1}, {2, 3}}, nil) },
		"no such block":  func() ([][]byte, error) { return Encode(2, 4, two, []int{4}) },
		"a number twice": func() ([][]byte, error) { return Decode(2, 4, two, []int{3, 3}) },
		"a number short": func() ([][]byte, error) { return Decode(2, 4, two, []int{3}) },
		"negative":       func() ([][]byte, error) { return Decode(2, 4, two, []int{-1, 0}) },
	} {
		if _, err := call(); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
