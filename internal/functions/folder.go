package functions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"graft/internal/bind/rt"
	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/stage"
)

const (
	// Folder is the one in the data folder that workers use.
	Folder      = "functions"
	socketFile  = "socket"
	rulesSuffix = ".rules"
	// maxSocketPath is the longest address that every system takes.
	maxSocketPath = 103
)

// folder is the path of a Folder. All in it belongs to the group of the data folder, which may read the files and connect
// to the socket. Of the data folder itself that group gets only the right to pass through.
type folder string

func folderIn(data string) folder { return folder(filepath.Join(data, Folder)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// make opens the way through the data folder only once, so that whoever closes it again has the last word.
func (f folder) make() error {
	data, err := os.Stat(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	if err = os.Mkdir(string(f), 0o750); err == nil && data.Mode()&0o010 == 0 {
		_ = os.Chmod(filepath.Dir(string(f)), data.Mode()|0o010) // a folder of another user's is as that user wants it
	} else if err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	err = f.share(string(f), 0o750)
	for _, name := range f.staged() {
		err = cmp.Or(err, f.share(f.path(name+stageSuffix), 0o640))
	}
	return err
}

// share gives a file the data folder's group, if this user may, and at least the given rights, whatever the umask.
func (f folder) share(path string, rights fs.FileMode) error {
	data, err := os.Stat(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if group := data.Sys().(*syscall.Stat_t).Gid; group != info.Sys().(*syscall.Stat_t).Gid {
		_ = os.Lchown(path, -1, int(group))
	}
	if info.Mode()&rights == rights {
		return nil
	}
	return os.Chmod(path, info.Mode()|rights)
}

// write replaces a file in one step.
func (f folder) write(name string, content []byte) error {
	return replace(f.path(name), content, func(path string) error { return f.share(path, 0o640) })
}

func replace(path string, content []byte, permit func(path string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Close(), permit(file.Name())); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// staged returns the migrations that have a stage file.
func (f folder) staged() (names []string) {
	entries, _ := os.ReadDir(string(f))
	for _, e := range entries {
		if name, ok := strings.CutSuffix(e.Name(), stageSuffix); ok && e.Type().IsRegular() {
			names = append(names, name)
		}
	}
	return names
}

func rulesOf(m *config.Migration) []byte {
	text, _ := json.Marshal(rt.Rules{Version: rt.RulesVersion, Rules: append([]compare.Rule{}, m.Compare...)}) // a Rule is made to be marshalled
	return append(text, '\n')
}

func (f folder) writeRules(m *config.Migration) error {
	name, text := m.Name+rulesSuffix, rulesOf(m)
	if old, err := os.ReadFile(f.path(name)); err == nil && bytes.Equal(old, text) {
		return f.share(f.path(name), 0o640)
	}
	return f.write(name, text)
}

// WriteRules gives a folder the compare rules of each migration and nothing else, for tests that run both sides with no
// gateway. It returns where they are.
func WriteRules(data string, c *config.Config) (string, error) {
	f := folderIn(data)
	err := os.MkdirAll(string(f), 0o755)
	for _, m := range c.Migrations {
		if err == nil {
			err = replace(f.path(m.Name+rulesSuffix), rulesOf(m), func(path string) error { return os.Chmod(path, 0o644) })
		}
	}
	return string(f), err
}

// RollBack brings the workers of one migration, or of all if name is "", back to shadow with no gateway. Those that have
// no stage file run legacy already. It returns the migrations that were past shadow.
func RollBack(data, name string) (lowered []string, err error) {
	f := folderIn(data)
	for _, staged := range f.staged() {
		if name == "" || name == staged {
			was, failure := f.lower(staged, stage.Shadow)
			if err = errors.Join(err, failure); failure == nil && was > stage.Shadow {
				lowered = append(lowered, staged)
			}
		}
	}
	return lowered, err
}

func (f folder) hasSocket() bool {
	info, err := os.Lstat(f.path(socketFile))
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// listen binds under another name and renames, so that there is no moment without a socket during an upgrade. The file
// is never removed: it may be a successor's by then.
func (f folder) listen() (*net.UnixListener, error) {
	name := fmt.Sprint(".", os.Getpid())
	address := f.path(name)
	if len(address) > maxSocketPath && runtime.GOOS == "linux" {
		dir, err := os.Open(string(f))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
	} else if !filepath.IsAbs(address) {
		address = "./" + address // which cannot be taken for an abstract address
	}
	_ = os.Remove(f.path(name))
	l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(socketFile), err)
	}
	l.SetUnlinkOnClose(false)
	if err = cmp.Or(os.Chmod(f.path(name), 0o660), f.share(f.path(name), 0o660)); err == nil {
		err = os.Rename(f.path(name), f.path(socketFile))
	}
	if err != nil {
		return nil, errors.Join(err, l.Close(), os.Remove(f.path(name)))
	}
	return l, nil
}
