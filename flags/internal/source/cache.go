package source

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// cachePath returns the file in dir for this source's copy, which is the datafile as it was fetched. An empty dir is
// graft/flags in the user's cache folder.
func (s *Source) cachePath(dir string) (string, error) {
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(base, "graft", "flags")
	}
	sum := sha256.Sum256([]byte(cmp.Or(s.path, s.location)))
	return filepath.Join(dir, fmt.Sprintf("%x.v1.datafile", sum[:16])), nil
}

// Cached returns the copy that Save left in dir.
func (s *Source) Cached(dir string) ([]byte, error) {
	path, err := s.cachePath(dir)
	if err != nil {
		return nil, err
	}
	return readFile(path)
}

// Save replaces the copy in dir, whole or not at all. Processes may share dir.
func (s *Source) Save(dir string, data []byte) error {
	path, err := s.cachePath(dir)
	if err != nil {
		return err
	}
	if old, err := readFile(path); err == nil && string(old) == string(data) {
		return nil // as for every worker but the first
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
