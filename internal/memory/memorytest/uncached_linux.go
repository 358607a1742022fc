package memorytest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"graft/internal/testrig"
)

// Uncached copies a program into a folder and drops the copy from the page cache, since a page is charged to the first
// cgroup that reads it.
func Uncached(t testing.TB, program, folder string) string {
	content, err := os.ReadFile(program)
	testrig.Must(t, err)
	f, err := os.OpenFile(filepath.Join(folder, filepath.Base(program)), os.O_CREATE|os.O_WRONLY, 0o755)
	testrig.Must(t, err)
	_, err = f.Write(content)
	testrig.Must(t, errors.Join(err, f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close()))
	return f.Name()
}
