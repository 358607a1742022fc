package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"graft/internal/stage"
	"graft/internal/testrig"
)

func openIn(t *testing.T, dir string) *Store {
	s, err := Open(dir)
	testrig.Must(t, err)
	t.Cleanup(func() { testrig.Must(t, s.Close()) })
	_, err = s.Register("m", stage.Done)
	testrig.Must(t, err)
	return s
}

func spent(t *testing.T, dir string) int64 {
	left, err := os.Stat(filepath.Join(dir, reserveFile))
	testrig.Must(t, err)
	return reserveSize - left.Size()
}

// The soak has a disk that is really full.
func TestReserveIsSpentOnlyAsFarAsNeeded(t *testing.T) {
	dir := t.TempDir()
	s := openIn(t, dir)
	for _, c := range []struct {
		failure      error
		needs, spent int64
	}{
		{syscall.EACCES, 1, 0},
		{syscall.ENOSPC, 0, 0},
		{syscall.ENOSPC, reserveStep + 1, 2 * reserveStep},
		{syscall.EDQUOT, reserveSize, reserveSize},
		{syscall.ENOSPC, reserveSize + 1, reserveSize},
	} {
		err := Insist(dir, func() error {
			if spent(t, dir) < c.needs {
				return fmt.Errorf("write: %w", c.failure)
			}
			return nil
		})
		if spent(t, dir) != c.spent || errors.Is(err, c.failure) != (c.needs > c.spent) {
			t.Errorf("%+v: spent %d, with %v", c, spent(t, dir), err)
		}
		if testrig.Must(t, s.Save("m", new(Findings))); spent(t, dir) != 0 {
			t.Errorf("%+v: the reserve was not made whole", c)
		}
	}
}

func TestRollbackIsStoredWithoutSamplesThatHaveNoRoom(t *testing.T) {
	s := openIn(t, t.TempDir())
	_, err := s.db.Exec("PRAGMA max_page_count = 1") // which leaves it as large as it is
	testrig.Must(t, err)
	_, err = s.ChangeNoting("m", Note{Samples: [][]byte{make([]byte, 100<<10)}}, func(State) State { return State{Stage: stage.Shadow, Held: true} })
	testrig.Must(t, err)
	if trail, err := s.Trail("m"); err != nil || len(trail) != 1 || !trail[0].Held {
		t.Errorf("the trail is %+v (%v)", trail, err)
	}
}
