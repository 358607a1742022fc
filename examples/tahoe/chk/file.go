package chk

import (
	"errors"
	"fmt"
	"strings"
)

// MaxSegment is the size of the largest segment that is read. Tahoe's own are 1 MiB.
const MaxSegment = 16 << 20

// ErrUnsupported means that an extension block is the capability's own, but describes no file that is read here. All the
// file's shares have the same one.
var ErrUnsupported = errors.New("the file is not supported")

func unsupported(why string) error { return fmt.Errorf("%w: %s", ErrUnsupported, why) }

// File is what a capability and its extension block say of a file. The ciphertext is cut into segments, and each segment
// is coded as one block for each share.
type File struct {
	*Cap
	SegmentSize int64

	shareRoot, segmentRoot Hash
}

// parseExtension checks an extension block against its capability, and reads it.
func parseExtension(c *Cap, block []byte) (*File, error) {
	if extensionTag.sum(block) != c.extension {
		return nil, corrupt("its extension block")
	}
	fields := map[string]string{}
	for rest := string(block); rest != ""; { // name:length:value,
		name, after, _ := strings.Cut(rest, ":")
		digits, after, _ := strings.Cut(after, ":")
		length := number(digits)
		if length < 0 || length >= int64(len(after)) || after[length] != ',' {
			return nil, unsupported("its extension block is malformed")
		}
		fields[name], rest = after[:length], after[length+1:]
	}
	f := &File{Cap: c, SegmentSize: number(fields["segment_size"])}
	shareRoot, segmentRoot := []byte(fields["share_root_hash"]), []byte(fields["crypttext_root_hash"])
	switch {
	case number(fields["size"]) != c.Size || number(fields["needed_shares"]) != int64(c.Needed) || number(fields["total_shares"]) != int64(c.Total):
		return nil, unsupported("the capability's numbers are not the file's")
	case len(shareRoot) != hashSize || len(segmentRoot) != hashSize || f.SegmentSize < 1 || f.SegmentSize%int64(c.Needed) != 0:
		return nil, unsupported("its extension block lacks a hash or a size")
	case f.SegmentSize > MaxSegment:
		return nil, unsupported(fmt.Sprint("its segments have ", f.SegmentSize, " bytes"))
	}
	f.shareRoot, f.segmentRoot = Hash(shareRoot), Hash(segmentRoot)
	return f, nil
}

// Segments returns how many there are.
func (f *File) Segments() int64 { return ceil(f.Size, f.SegmentSize) }

// SegmentLen returns the size of a segment. Only the last may be short.
func (f *File) SegmentLen(segment int64) int {
	return int(min(f.SegmentSize, f.Size-segment*f.SegmentSize))
}

// BlockLen returns the size of each block of a segment, which is padded to fill them.
func (f *File) BlockLen(segment int64) int {
	return int(ceil(int64(f.SegmentLen(segment)), int64(f.Needed)))
}

func ceil(a, b int64) int64 { return (a + b - 1) / b }
