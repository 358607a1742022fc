package stage

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/murmur3"
)

func TestBucketIsMurmur3(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 2000 {
		text := make([]byte, size%41)
		_, _ = random.Read(text)
		want := int(uint64(murmur3.SeedSum32(1, text)) * 10000 >> 32)
		if split := size % (len(text) + 1); Bucket(text[:split], string(text[split:])) != want {
			t.Fatalf("%x split at %d: want %d", text, split, want)
		}
	}
}

func TestRaisingAShareOnlyAddsCallers(t *testing.T) {
	const callers = 20000
	stages := []Stage{Legacy, Shadow, 0, 100, 2500, 9000, Buckets, Done}
	onGo := make([]int, len(stages))
	for caller := range callers {
		before := LegacySide
		for i, s := range stages {
			side := s.Side(fmt.Append(nil, "user-", caller), "prices")
			if side < before {
				t.Fatalf("caller %d went back to legacy at %s", caller, s)
			}
			before, onGo[i] = side, onGo[i]+int(side)
		}
	}
	for i, s := range stages {
		if want := int(min(max(s, 0), Buckets)) * callers / Buckets; onGo[i] < want-want/8 || onGo[i] > want+want/8 {
			t.Errorf("%s: Go has %d callers, want about %d", s, onGo[i], want)
		}
		if got := s.Side(nil, "prices"); (got == GoSide) != (s >= Buckets) {
			t.Errorf("%s: a call with no key goes to %s", s, got)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"legacy": "legacy", " Shadow ": "shadow", "DONE": "done", "5%": "5%", "5 %": "5%", "0%": "0%", "100.000%": "100%",
		"0.01%": "0.01%", ".5%": "0.5%", "12.30%": "12.3%", "99.99%": "99.99%",
		"": "", "5": "", "0.5": "", "%": "", ".%": "", "-1%": "", "+1%": "", "100.01%": "", "0.001%": "", "1e1%": "", "5,5%": "", "1_0%": "", "5%%": "",
	} {
		if s, err := Parse(text); (err != nil) != (want == "") || err == nil && s.String() != want {
			t.Errorf("Parse(%q) = %s, %v; want %q", text, s, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("12.5%")
	f.Add("shadow")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if again, _ := Parse(s.String()); err == nil && (again != s || s < Legacy || s > Done) {
			t.Errorf("%q is %d, which reads back as %d", text, s, again)
		}
	})
}
