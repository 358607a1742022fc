package ketama

import (
	"errors"
	"math"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
)

func TestRefusals(t *testing.T) {
	two := func(a, b float64) []Server { return []Server{{"a:1", a}, {"b:1", b}} }
	for want, c := range map[string]Config{
		"no servers":            {},
		"has no address":        {Servers: []Server{{}}},
		"-1 points":             {Servers: two(1, 1), KetamaPoints: -1},
		"b:1 has weight -2":     {Servers: two(1, -2)},
		"a:1 has weight NaN":    {Servers: two(math.NaN(), 1)},
		"a:1 has weight +Inf":   {Servers: two(math.Inf(1), 1)},
		"add up to 0.375":       {Servers: two(0.125, 0.25)},
		"add up to +Inf":        {Servers: two(math.MaxFloat64, math.MaxFloat64)},
		"no server has a point": {Servers: two(0.1, 0.1), KetamaPoints: 1},
		"b:1 takes the ring":    {Servers: two(1, 1e30), KetamaPoints: 1},
	} {
		if _, err := New(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", c, err, want)
		}
	}
	if _, err := new(Selector).PickServer("k"); !errors.Is(err, memcache.ErrNoServers) {
		t.Errorf("the zero Selector: error %v", err)
	}
}

func TestFirstServerWinsEqualPoints(t *testing.T) {
	// The zero byte of a seed makes these two addresses one on the ring.
	s, err := New(Config{Servers: []Server{{Address: "a"}, {Address: "a:"}}, KetamaPoints: 150})
	if err != nil {
		t.Fatal(err)
	}
	for n := range 250 {
		if got, err := s.PickServer(strings.Repeat("k", n+1)); err != nil || got.String() != "a" {
			t.Fatalf("a key of %d bytes went to %v, error %v", n+1, got, err)
		}
	}
}

func TestEach(t *testing.T) {
	s, err := New(Config{Servers: []Server{{Address: "cache:1"}, {Address: "::1:2"}, {Address: "/run/m"}, {Address: "unseen:3"}}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	stop := errors.New("stop")
	err = s.Each(func(a net.Addr) error {
		if got = append(got, a.Network()+" "+a.String()); len(got) == 3 {
			return stop
		}
		return nil
	})
	if want := []string{"tcp cache:1", "tcp [::1]:2", "unix /run/m"}; !errors.Is(err, stop) || !slices.Equal(got, want) {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}
