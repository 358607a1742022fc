package ketama

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
)

// maxPoints keeps a mistyped weight from filling memory. A usual ring has 150 points a server.
const maxPoints = 1 << 22

// point gives a server the positions above the point before it, up to and including at.
type point struct {
	at     uint32
	server int
}

// Below, float64() around a product stops the compiler from fusing it with the sum, which would round differently.

// ring returns the points for a positive ketama_points.
func ring(servers []Server, perWeight int) ([]point, error) {
	var points []point
	for i, server := range servers {
		count := math.Trunc(float64(float64(perWeight)*server.Weight) + 0.5)
		if count > float64(maxPoints-len(points)) {
			return nil, fmt.Errorf("ketama: %s takes the ring past %d points: lower the weights or the points", server.Address, maxPoints)
		}
		host, port, _ := split(server.Address)
		seed := crc32.ChecksumIEEE([]byte(host + "\x00" + port))
		var previous [4]byte
		for range int(count) {
			at := crc32.Update(seed, crc32.IEEETable, previous[:])
			binary.LittleEndian.PutUint32(previous[:], at)
			points = append(points, point{at, i})
		}
	}
	if len(points) == 0 {
		return nil, errors.New("ketama: no server has a point on the ring: raise the weights or the points")
	}
	// Stable, because of equal points the server listed first wins.
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.at, b.at) })
	return points, nil
}

// slots returns the points without ketama_points, one a server, and the function that places a key's CRC among them.
func slots(servers []Server) ([]point, func(crc uint32) uint32, error) {
	var points []point
	var total float64
	for i, server := range servers {
		total += server.Weight
		share := server.Weight / total
		for j, p := range points {
			points[j].at = uint32(float64(p.at) - float64(float64(p.at)*share))
		}
		points = append(points, point{math.MaxUint32, i})
	}
	if total < 0.5 || total > math.MaxInt32 {
		return nil, nil, fmt.Errorf("ketama: the weights add up to %v: want 0.5 to %d", total, math.MaxInt32)
	}
	count := uint32(total + 0.5)
	return points, func(crc uint32) uint32 {
		slot := (crc >> 16 & 0x7fff) % count
		return uint32(float64(float64(slot)/total*math.MaxUint32)+0.5) + 1
	}, nil
}
