package source

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAnEarlierFilePutBackIsSeenWithNoETag(t *testing.T) {
	folder := t.TempDir()
	put := func(text string, age time.Duration) {
		path, when := filepath.Join(folder, "flags"), time.Now().Add(-age)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, when, when)); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	defer server.Close()
	s, err := New(server.URL+"/flags", "", server.Client())
	if err != nil {
		t.Fatal(err)
	}
	expect := func(want string, wantErr error) {
		t.Helper()
		if got, err := s.Fetch(t.Context()); string(got) != want || !errors.Is(err, wantErr) {
			t.Fatalf("got %q and %v, want %q and %v", got, err, want, wantErr)
		}
		s.Accept()
	}
	put("later", time.Hour)
	expect("later", nil)
	expect("", ErrUnchanged)
	put("earlier", 2*time.Hour)
	s.accepted.received = s.accepted.received.Add(-dateTrust)
	expect("earlier", nil)
	expect("", ErrUnchanged)
}
