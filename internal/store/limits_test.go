package store

import (
	"fmt"
	"testing"
	"time"

	"graft/internal/testrig"
)

// fill inserts rows, with n from 1 up.
func fill(t *testing.T, s *Store, count int, insert string) {
	_, err := s.db.Exec(`WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM numbers WHERE n < ?) `+insert+` FROM numbers`, count)
	testrig.Must(t, err)
}

func wantRow(t *testing.T, s *Store, query, want string) {
	t.Helper()
	var got string
	if err := s.db.QueryRow(query).Scan(&got); got != want {
		t.Errorf("%s: got %q, want %q (%v)", query, got, want, err)
	}
}

func TestTheTrailDropsItsOldestPastItsLimits(t *testing.T) {
	s := openIn(t, t.TempDir())
	fill(t, s, 9999, `INSERT INTO changes SELECT n, 'm', 1, '{}'`)
	fill(t, s, 49, `INSERT INTO samples SELECT 'm', 'change ' || n, 0, n`)
	for first := 1; first <= 2; first++ {
		_, err := s.ChangeNoting("m", Note{Samples: [][]byte{[]byte("99")}}, func(st State) State { st.Epoch++; return st })
		testrig.Must(t, err)
		wantRow(t, s, `SELECT count(*) || ' from ' || min(id) FROM changes`, fmt.Sprint("10000 from ", first))
		wantRow(t, s, `SELECT count(*) || ' from ' || min(0 + json) FROM samples`, fmt.Sprint("50 from ", first))
	}
}

func TestEndpointsPastTheLimitAreCountedTogether(t *testing.T) {
	s := openIn(t, t.TempDir())
	fill(t, s, 9999, `INSERT INTO traffic SELECT n, '', '', 1, 1, 0, 0, 1 << 60`)
	now := time.Now()
	testrig.Must(t, s.AddTraffic([]Flow{{Endpoint: "at", Last: now}, {Endpoint: "past", Last: now}}))
	wantRow(t, s, `SELECT group_concat(endpoint ORDER BY endpoint) FROM traffic WHERE requests = 0`, "(other),at")
}
