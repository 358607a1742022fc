// Package stage says which side answers a caller. It imports only the standard library, so that every place that
// has to agree on a caller's side can carry this one copy of the logic.
package stage

import (
	"fmt"
	"strconv"
	"strings"
)

// Buckets is how many buckets keys fall into; one is a hundredth of a percent.
const Buckets = 10000

// Stage is how far a migration has moved. Stages are ordered, and one from 0 to Buckets is a share: the number of
// buckets that Go answers.
type Stage int32

// The stages that are no share.
const (
	Legacy Stage = -2
	Shadow Stage = -1
	Done   Stage = Buckets + 1
)

// Parse reads "legacy", "shadow", "done" or a share such as "5%", in any case.
func Parse(text string) (Stage, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "legacy":
		return Legacy, nil
	case "shadow":
		return Shadow, nil
	case "done":
		return Done, nil
	}
	if !strings.Contains(text, "%") {
		return Legacy, fmt.Errorf("%q is not a stage: use legacy, shadow, a share such as 25%%, or done", text)
	}
	share, err := ParseShare(text)
	return Stage(share), err
}

// ParseShare reads a percentage such as "0.25%" as a number of buckets.
func ParseShare(text string) (int, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	whole, fraction, _ := strings.Cut(strings.TrimSpace(number), ".")
	blank := whole == "" && fraction == ""
	fraction = strings.TrimRight(fraction, "0")
	share, err := strconv.ParseUint(whole+(fraction + "00")[:2], 10, 32)
	if !percent || blank || err != nil || len(fraction) > 2 || share > Buckets {
		return 0, fmt.Errorf("%q is not a share: use 0%% to 100%% with at most two decimals, such as 0.25%%", text)
	}
	return int(share), nil
}

func (s Stage) String() string {
	switch s {
	case Legacy:
		return "legacy"
	case Shadow:
		return "shadow"
	case Done:
		return "done"
	}
	return strconv.FormatFloat(float64(s)/100, 'f', -1, 64) + "%"
}

// MarshalText implements encoding.TextMarshaler.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Stage) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// Compares reports whether calls without effect may also go to the other side.
func (s Stage) Compares() bool { return s != Legacy && s != Done }

// Splits reports whether a caller's key decides its side.
func (s Stage) Splits() bool { return s > 0 && s < Buckets }

// Side is one of the two implementations.
type Side uint8

// The sides.
const (
	LegacySide Side = iota
	GoSide
)

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

func (s Side) String() string {
	if s == GoSide {
		return "go"
	}
	return "legacy"
}

// Side returns who answers the caller with the given key in the named migration. With no key, that is legacy
// until 100%.
func (s Stage) Side(key []byte, name string) Side {
	if s >= Buckets || s.Splits() && len(key) > 0 && Bucket(key, name) < int(s) {
		return GoSide
	}
	return LegacySide
}
