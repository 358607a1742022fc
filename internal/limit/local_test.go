package limit

import (
	"testing"

	"graft/internal/testrig"
)

// fillDisk makes every write of an attempt to the file fail, until the function that it returns is called.
func (r *replica) fillDisk() (free func()) {
	exec := func(statement string) {
		_, err := r.local.Exec(statement)
		testrig.Must(r.t, err)
	}
	exec(`CREATE TRIGGER a BEFORE INSERT ON attempts BEGIN SELECT RAISE(FAIL, 'disk full'); END;
		CREATE TRIGGER b BEFORE DELETE ON attempts BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	return func() { exec(`DROP TRIGGER a; DROP TRIGGER b`) }
}

func TestLoginsAreServedAndCountedOnAFullDisk(t *testing.T) {
	r := start(t, t.TempDir(), nil)
	r.rule.AddressFailures = 100
	r.play("ann- ann- bob- bob- cy- cy- cy- dee- dee-")
	free := r.fillDisk()
	r.play("ann- ann! bob+ bob- bob- bob+ bob+ cy! dee+ eve- eve- eve- eve! fay- fay-")
	if lifted, err := r.Lift([]string{""}, "cy"); len(lifted) != 1 || err != nil {
		t.Errorf("lifted %v (%v)", lifted, err)
	}
	free()
	r.play("fay- fay! ann!")
	r.close()
	r = start(t, r.dir, nil)
	r.rule.AddressFailures = 100
	r.play("ann! eve! fay! cy+ dee- dee- dee+")
}

// The race detector makes SQLite too slow for the real number.
func TestAttemptsInMemoryHaveALimit(t *testing.T) {
	defer func(usual int) { maxSpilled = usual }(maxSpilled)
	maxSpilled = 100
	wantRoomInMemory(t, 100)
}

func wantRoomInMemory(t *testing.T, attempts int) {
	r := start(t, t.TempDir(), nil)
	defer r.fillDisk()()
	_, err := r.local.Exec(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i+1 FROM n WHERE i < ?)
		INSERT INTO spilled SELECT 'other', i, 1, 1 << 60 FROM n`, attempts)
	testrig.Must(t, err)
	for _, fits := range []bool{true, false} {
		if _, _, err := r.Begin(&r.rule, nil, home); fits != (err == nil) {
			t.Errorf("fits is %v, with %v", fits, err)
		}
	}
}

func TestAListOfLockoutsHasALimit(t *testing.T) {
	r := start(t, t.TempDir(), nil)
	_, err := r.local.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i <= 10000)
		INSERT INTO lockouts SELECT 'account  ' || i, 1 << 50 FROM n`)
	testrig.Must(t, err)
	if all, err := r.Lockouts(); len(all) != 10000 {
		t.Errorf("%d are listed (%v)", len(all), err)
	}
}

func TestAttemptsThatWaitHaveALimit(t *testing.T) {
	var w waiters
	for ahead, room := range map[int32]bool{1023: true, 1024: false} {
		if w.count.Store(ahead); w.join() != room {
			t.Errorf("behind %d, room is not %v", ahead, room)
		}
	}
}
