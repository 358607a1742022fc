package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"graft/internal/stage"
)

func TestOddFolderName(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a b?c#d%41")
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.Register("it's", stage.Shadow); err != nil {
		t.Error(err)
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	if info, err := os.Stat(filepath.Join(dir, File)); err != nil || info.Size() == 0 {
		t.Errorf("the database is not in its folder: %v", err)
	}
}

func TestStoreThatCannotBeReadIsLeftAlone(t *testing.T) {
	for want, spoil := range map[string]func(dir string) error{
		"is from a later graft": func(dir string) error {
			s, err := Open(dir)
			if err == nil {
				_, err = s.db.Exec("PRAGMA user_version = 99")
				_ = s.Close()
			}
			return err
		},
		"not a database": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, File), []byte(strings.Repeat("junk", 100)), 0o600)
		},
	} {
		dir := t.TempDir()
		if err := spoil(dir); err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadFile(filepath.Join(dir, File))
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), File) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after, _ := os.ReadFile(filepath.Join(dir, File)); string(after) != string(before) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}
