package chk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func load(t testing.TB, name any) []byte {
	data, err := os.ReadFile(fmt.Sprint("../testdata/", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// loadShare returns the capability, and a share without the header and the lease that it has on disk.
func loadShare(t testing.TB, number int) (*Cap, []byte) {
	c, err := ParseCap(string(load(t, "cap")))
	if err != nil {
		t.Fatal(err)
	}
	file := load(t, number)
	return c, file[12 : len(file)-72]
}

// verified returns each block of a share and the hash of its segment, for as long as they verify.
func verified(c *Cap, number int, data []byte) (all []byte, err error) {
	source := func(offset, length int64) ([]byte, error) {
		if length > 1<<20 {
			panic(fmt.Sprint("a share had ", length, " bytes fetched"))
		}
		return data[min(offset, int64(len(data))):min(offset+length, int64(len(data)))], nil
	}
	s, err := Open(c, number, source)
	if err != nil {
		return nil, err
	}
	for segment := range s.Segments() {
		block, _ := source(s.Blocks(segment, segment))
		hash, err := s.SegmentHash(segment)
		if err = errors.Join(err, s.CheckBlock(segment, block)); err != nil {
			return all, err
		}
		all = append(append(all, block...), hash[:]...)
	}
	return all, nil
}

// asLarge has the test's shares read as those of a large file are.
func asLarge(t *testing.T) {
	oldWindow, oldAhead := window, readAhead
	window, readAhead = 2, 0
	t.Cleanup(func() { window, readAhead = oldWindow, oldAhead })
}

func TestNoChangeToAShareYieldsAWrongByte(t *testing.T) {
	c, share := loadShare(t, 9)
	want, err := verified(c, 9, share)
	if err != nil {
		t.Fatal(err)
	}
	for _, large := range []bool{false, true} {
		if large {
			asLarge(t)
		}
		if got, err := verified(c, 9, share); err != nil || !bytes.Equal(got, want) {
			t.Fatal(err)
		}
		for at := range share {
			changed := bytes.Clone(share)
			changed[at] ^= 1 << (at % 8)
			for _, data := range [][]byte{changed, share[:at]} {
				got, err := verified(c, 9, data)
				if !bytes.HasPrefix(want, got) || err == nil && len(got) < len(want) || err != nil && !errors.Is(err, ErrCorrupt) {
					t.Fatalf("at byte %d: %d bytes were verified, and then: %v", at, len(got), err)
				}
			}
		}
	}
}

func TestAShareVerifiesUnderItsOwnNumberAlone(t *testing.T) {
	for number := range 10 {
		c, share := loadShare(t, number)
		for claimed := range 10 {
			if _, err := verified(c, claimed, share); (err == nil) != (claimed == number) {
				t.Errorf("share %d as %d: %v", number, claimed, err)
			}
		}
	}
}

// Tahoe writes version 2 only for shares of 4 GB, so this one is made from version 1.
func TestWideOffsets(t *testing.T) {
	c, share := loadShare(t, 3)
	wide := []byte{0, 0, 0, 2}
	for i := range 8 {
		wide = binary.BigEndian.AppendUint64(wide, uint64(binary.BigEndian.Uint32(share[4+4*i:]))+32)
	}
	extension := binary.BigEndian.Uint32(share[32:])
	wide = append(append(append(wide, share[36:extension]...), 0, 0, 0, 0), share[extension:]...)
	if _, err := verified(c, 3, wide); err != nil {
		t.Error(err)
	}
}

func TestACapabilityMustAgreeWithItsFile(t *testing.T) {
	c, share := loadShare(t, 0)
	c.Size--
	if _, err := verified(c, 0, share); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "numbers are not the file's") {
		t.Errorf("got %v", err)
	}
}

// An uploader chooses the size of a segment, which a reader allocates.
func TestASegmentHasALimit(t *testing.T) {
	c, share := loadShare(t, 0)
	block := share[binary.BigEndian.Uint32(share[32:])+4:]
	for size, read := range map[string]bool{"16777215": true, "16777218": false, "0": false, "-3": false, "97": false, strings.Repeat("9", 30): false} {
		changed := bytes.Replace(block, []byte("segment_size:2:96"), fmt.Appendf(nil, "segment_size:%d:%s", len(size), size), 1)
		c.extension = extensionTag.sum(changed)
		if _, err := parseExtension(c, changed); read && err != nil || !read && !errors.Is(err, ErrUnsupported) {
			t.Errorf("%s: %v", size, err)
		}
	}
}

func TestOtherCapabilitiesAreRefused(t *testing.T) {
	good := string(load(t, "cap"))
	for _, text := range []string{
		"", "URI:LIT:a", "URI:LIT:NBSWY3DP", "URI:LIT:mf", good + ":1", good + "/child", strings.Replace(good, "CHK", "SSK", 1),
		strings.Replace(good, ":3:10:", ":0:10:", 1), strings.Replace(good, ":3:10:", ":3:2:", 1), strings.Replace(good, ":3:10:", ":3:257:", 1),
		strings.Replace(good, ":3:10:", ":3:10:-", 1), good + strings.Repeat("0", 20), good[:8] + good[10:],
	} {
		if _, err := ParseCap(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzCap(f *testing.F) {
	f.Add(string(load(f, "cap")))
	f.Add("URI:LIT:nbswy3dp")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseCap(text); err == nil && (c.Size < 0 || c.Needed > c.Total || !IsIndex(c.Index())) {
			t.Errorf("%q gives %+v", text, c)
		}
	})
}

func FuzzShare(f *testing.F) {
	c, share := loadShare(f, 4)
	want, _ := verified(c, 4, share)
	f.Add(share)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, _ := verified(c, 4, data); !bytes.HasPrefix(want, got) {
			t.Error("a wrong block was verified")
		}
	})
}

// An uploader chooses the extension block, and so its hash.
func FuzzExtension(f *testing.F) {
	c, share := loadShare(f, 0)
	f.Add(share[binary.BigEndian.Uint32(share[32:])+4:])
	f.Fuzz(func(t *testing.T, block []byte) {
		c.extension = extensionTag.sum(block)
		if file, err := parseExtension(c, block); err == nil && (file.BlockLen(0) > MaxSegment || file.BlockLen(file.Segments()-1) < 1) {
			t.Errorf("got %+v", file)
		}
	})
}
