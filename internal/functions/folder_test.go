package functions

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"graft/internal/stage"
	"graft/internal/testrig"
)

func TestStageFileIsMendedInPlaceUnlessItIsOfALaterGraft(t *testing.T) {
	f := folderIn(t.TempDir())
	testrig.Must(t, f.make())
	path := f.path("m" + stageSuffix)
	testrig.Must(t, os.WriteFile(path, []byte("GR"), 0o600))
	before, _ := os.Stat(path)
	for _, at := range []stage.Stage{stage.Legacy, stage.Shadow, 0, 1, stage.Buckets, stage.Done} {
		testrig.Must(t, f.writeStage("m", state{at, 0xfedcba98}, 1, 1))
		if got := f.readStage("m"); got != (state{at, 0xfedcba98}) {
			t.Errorf("%v is read as %v", at, got)
		}
	}
	if after, _ := os.Stat(path); !os.SameFile(before, after) || after.Size() != stageSize {
		t.Errorf("workers have another file than this one of %d bytes", after.Size())
	}
	testrig.Must(t, os.WriteFile(path, []byte("GRFT\x02"), 0o600))
	if _, err := RollBack(filepath.Dir(string(f)), "m"); err == nil || !strings.Contains(err.Error(), "later graft") {
		t.Error(err)
	}
}

func TestFolderIsTheGroupsWhateverTheUmaskAndHoweverDeep(t *testing.T) {
	data := filepath.Join(t.TempDir(), strings.Repeat("deep", 40))
	testrig.Must(t, os.Mkdir(data, 0o700))
	groups, _ := os.Getgroups()
	for _, group := range append(groups, 4321) { // whichever this user may give away last
		_ = os.Chown(data, -1, group)
	}
	defer syscall.Umask(syscall.Umask(0o077))
	f := folderIn(data)
	testrig.Must(t, f.make())
	testrig.Must(t, f.writeStage("m", state{}, 0, 0))
	l, err := f.listen()
	testrig.Must(t, err)
	defer l.Close()
	var top, st syscall.Stat_t
	testrig.Must(t, syscall.Stat(data, &top))
	for name, mode := range map[string]uint32{"..": 0o710, ".": 0o750, "m.stage": 0o640, socketFile: 0o660} {
		if testrig.Must(t, syscall.Stat(f.path(name), &st)); st.Gid != top.Gid || uint32(st.Mode&0o777) != mode { //nolint:unconvert // it is 16 bits on macOS
			t.Errorf("%s has group %d and mode %o", name, st.Gid, st.Mode)
		}
	}

	testrig.Must(t, os.Chmod(data, 0o700))
	testrig.Must(t, f.make())
	if testrig.Must(t, syscall.Stat(data, &top)); top.Mode&0o777 != 0o700 {
		t.Errorf("a data folder that was closed again has mode %o", top.Mode)
	}
}
