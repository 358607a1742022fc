package auth

import (
	"encoding/binary"
	"errors"
	"testing"

	"graft/internal/store"
	"graft/internal/testrig"
)

func startRevocations(t *testing.T, dir string) *revocations {
	ledger, err := store.OpenLedger(dir, "auth.db", format)
	testrig.Must(t, err)
	t.Cleanup(func() { _ = ledger.Close() })
	r, err := openRevocations(dir, ledger)
	testrig.Must(t, err)
	return r
}

func numbered(n uint32) (one revocation) {
	binary.BigEndian.PutUint32(one.digest[:], n)
	one.expires = 1 << 50
	return one
}

func TestRevocationOnAFullDiskIsStoredOnceThereIsRoom(t *testing.T) {
	dir := t.TempDir()
	r := startRevocations(t, dir)
	_, err := r.ledger.Exec(`CREATE TRIGGER full BEFORE INSERT ON revoked BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	testrig.Must(t, err)
	if r.add(numbered(1)) == nil || r.sync() == nil {
		t.Error("the failure was not reported")
	}
	_, err = r.ledger.Exec(`DROP TRIGGER full`)
	testrig.Must(t, errors.Join(err, r.sync()))
	if all := startRevocations(t, dir).all(0); len(all) != 1 || len(r.unstored) != 0 {
		t.Errorf("a restart finds %v, and %v wait", all, r.unstored)
	}
}

// A 401 would tell every client to throw a good token away.
func TestUnreadableRevocationsAreNoFaultOfTheToken(t *testing.T) {
	r, token := start(t, t.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}}), signShared(t, "")
	r.expect(token, nil)
	_, err := r.service.ledger.Exec(`ALTER TABLE revoked RENAME TO away`)
	testrig.Must(t, err)
	r.service.revoked.bell.Add(1) // as another process does
	if _, refusal := r.Authenticate(bearer(token), nil); refusal == nil || refusal.Status != 503 || refusal.Cause == nil {
		t.Errorf("refused with %+v", refusal)
	}
	_, err = r.service.ledger.Exec(`ALTER TABLE away RENAME TO revoked`)
	testrig.Must(t, err)
	r.expect(token, nil)
}

func TestAMillionRevocationsFit(t *testing.T) {
	r := startRevocations(t, t.TempDir())
	r.expiries = make(map[digest]int64, 1_000_000)
	for n := range uint32(999_999) {
		r.expiries[numbered(n).digest] = 1 << 50
	}
	testrig.Must(t, r.add(numbered(999_999)))
	testrig.Must(t, r.add(numbered(0))) // as an exchange with Redis brings again
	if err := r.add(numbered(1_000_000)); !errors.Is(err, errManyRevoked) {
		t.Errorf("one more: %v", err)
	}
}
