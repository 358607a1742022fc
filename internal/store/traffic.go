package store

import (
	"database/sql"
	"time"
)

// Limits on the traffic that is stored.
const (
	// MaxFlows is how many flows are counted apart. Further ones are counted under OtherEndpoint.
	MaxFlows = 10_000
	// flowLife is how long a flow is kept after its last request.
	flowLife = 90 * 24 * time.Hour
)

// OtherEndpoint stands for the endpoints that are past a limit.
const OtherEndpoint = "(other)"

// Flow is the requests for one endpoint that one upstream was given.
type Flow struct {
	Endpoint, Upstream string
	// Side is "" on a route that is not moving.
	Side string
	// Requests and Micros, the time that they took, are estimates if Sampled is set.
	Requests, Micros int64
	Sampled          bool
	First, Last      time.Time
}

// Add takes in the counts of another flow.
func (f *Flow) Add(other *Flow) {
	f.Requests, f.Micros, f.Sampled = f.Requests+other.Requests, f.Micros+other.Micros, f.Sampled || other.Sampled
	if f.First.IsZero() || other.First.Before(f.First) {
		f.First = other.First
	}
	if other.Last.After(f.Last) {
		f.Last = other.Last
	}
}

// AddTraffic adds to the stored flows, so several processes may count at once.
func (s *Store) AddTraffic(flows []Flow) error {
	return s.write(func(tx *sql.Tx) error {
		_, err := tx.Exec("DELETE FROM traffic WHERE last < ?", time.Now().Add(-flowLife).UnixMilli())
		if err != nil {
			return err
		}
		var count int
		if err := tx.QueryRow("SELECT count(*) FROM traffic").Scan(&count); err != nil {
			return err
		}
		for _, f := range flows {
			var known bool
			const find = "SELECT EXISTS (SELECT 1 FROM traffic WHERE endpoint = ? AND upstream = ? AND side = ?)"
			if err := tx.QueryRow(find, f.Endpoint, f.Upstream, f.Side).Scan(&known); err != nil {
				return err
			}
			if !known {
				if count++; count > MaxFlows {
					f.Endpoint = OtherEndpoint
				}
			}
			_, err := tx.Exec(`INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
				requests = requests + excluded.requests, micros = micros + excluded.micros, sampled = max(sampled, excluded.sampled),
				first = min(first, excluded.first), last = max(last, excluded.last)`,
				f.Endpoint, f.Upstream, f.Side, f.Requests, f.Micros, f.Sampled, f.First.UnixMilli(), f.Last.UnixMilli())
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Traffic returns the stored flows.
func (s *Store) Traffic() (flows []Flow, err error) {
	err = s.each(func(rows *sql.Rows) error {
		var f Flow
		var first, last int64
		err := rows.Scan(&f.Endpoint, &f.Upstream, &f.Side, &f.Requests, &f.Micros, &f.Sampled, &first, &last)
		f.First, f.Last = time.UnixMilli(first).UTC(), time.UnixMilli(last).UTC()
		flows = append(flows, f)
		return err
	}, "SELECT endpoint, upstream, side, requests, micros, sampled, first, last FROM traffic")
	return flows, err
}

// ClearTraffic forgets the flows.
func (s *Store) ClearTraffic() error {
	return s.write(func(tx *sql.Tx) error {
		_, err := tx.Exec("DELETE FROM traffic")
		return err
	})
}
