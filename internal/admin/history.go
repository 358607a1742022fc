package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"graft/internal/migration"
	"graft/internal/store"
)

// History is a migration's audit trail, the oldest change first.
type History struct {
	Changes []Recorded `json:"changes"`
}

// Recorded is a change in the audit trail.
type Recorded struct {
	store.Change
	// Samples are those that caused a rollback. They come only with one change that is asked for by its id.
	Samples []json.RawMessage `json:"samples,omitempty"`
}

// Series is a migration's recent traffic on one gateway.
type Series struct {
	StepSeconds float64           `json:"step_seconds"`
	Points      []migration.Point `json:"points"`
}

func history(r *http.Request, m subject) (any, error) {
	_ = m.Save() // a rollback that is in force belongs in the trail, and a failing store is logged by the Set
	changes, err := m.Trail()
	if err != nil {
		return nil, err
	}
	h, id := History{Changes: []Recorded{}}, r.PathValue("id")
	for _, c := range changes {
		one := Recorded{Change: c}
		switch id {
		case "":
			h.Changes = append(h.Changes, one)
		case strconv.FormatInt(c.ID, 10):
			samples, err := m.Attached(&c)
			for _, sample := range samples {
				one.Samples = append(one.Samples, sample.JSON)
			}
			return History{[]Recorded{one}}, err
		}
	}
	if id != "" {
		return nil, &Error{http.StatusNotFound, fmt.Sprintf("no change %q is in `graft history %s`", id, m.Name())}
	}
	return h, nil
}

func series(_ *http.Request, m subject) (any, error) {
	return Series{migration.SeriesStep.Seconds(), m.Series()}, nil
}
