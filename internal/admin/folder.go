package admin

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"graft/internal/store"
)

// The files in the data folder by which commands find a gateway.
const (
	tokenFile   = "admin.token"
	addressFile = "gateway.json"
	// lockFile is locked while a gateway runs. The kernel unlocks it however the gateway ends, so a command never sends
	// the token to whatever has since taken a dead gateway's port.
	lockFile = "gateway.lock"
)

// ofrepTokenFile holds the token that can only decide flags.
const ofrepTokenFile = "ofrep.token"

const addressVersion = 1

// addresses is the content of addressFile.
type addresses struct {
	Version int      `json:"version"`
	PID     int      `json:"pid"`
	Admin   string   `json:"admin"`
	Listen  []string `json:"listen"`
}

// Folder is a data folder that this process has to itself.
type Folder struct {
	dir        string
	lock       *os.File
	token      string
	ofrepToken string
}

// Claim takes a data folder for one gateway, making it and its tokens if need be.
func Claim(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	f := &Folder{dir: dir, lock: lock}
	// A command holds the lock for an instant, to see whether a gateway has it.
	for tries := 0; syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil; tries++ {
		if tries == 50 {
			return nil, errors.Join(fmt.Errorf("another graft is serving from %s: give each its own data folder", dir), lock.Close())
		}
		time.Sleep(10 * time.Millisecond)
	}
	_ = os.Remove(filepath.Join(dir, addressFile))
	if f.token, err = f.keepToken(tokenFile); err == nil {
		f.ofrepToken, err = f.keepToken(ofrepTokenFile)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return f, nil
}

// keepToken returns the token in a file, after making one if there is none.
func (f *Folder) keepToken(file string) (string, error) {
	token, err := readToken(f.dir, file)
	if errors.Is(err, os.ErrNotExist) || err == nil && token == "" {
		token = rand.Text()
		err = f.write(file, []byte(token+"\n"))
	}
	return token, err
}

// Inherit takes a data folder over from the gateway that passed on its Lock. Both hold the one lock, so the folder is
// never without a gateway in the eyes of a command.
func Inherit(dir string, lock *os.File) (*Folder, error) {
	held, _ := lock.Stat()
	wanted, _ := os.Stat(filepath.Join(dir, lockFile))
	if !os.SameFile(held, wanted) {
		return nil, errors.New("`data` has changed, and that takes a restart")
	}
	token, err := readToken(dir, tokenFile)
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty", filepath.Join(dir, tokenFile))
	}
	f := &Folder{dir: dir, lock: lock, token: token}
	if err == nil {
		f.ofrepToken, err = f.keepToken(ofrepTokenFile)
	}
	return f, err
}

// Lock returns the open file by which the folder is held, to be passed to a process that will Inherit it.
func (f *Folder) Lock() *os.File { return f.lock }

// Release gives up this process's hold on the folder, and leaves in place the word of any other. It can be repeated.
func (f *Folder) Release() {
	var a addresses
	path := filepath.Join(f.dir, addressFile)
	if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &a) == nil && a.PID == os.Getpid() {
		_ = os.Remove(path)
	}
	_ = f.lock.Close()
}

func (f *Folder) publish(admin string, listen []string) error {
	text, err := json.Marshal(addresses{Version: addressVersion, PID: os.Getpid(), Admin: admin, Listen: listen})
	if err != nil {
		return err
	}
	return f.write(addressFile, append(text, '\n'))
}

// write replaces a file in one step, so that no reader sees half of it.
func (f *Folder) write(name string, content []byte) error {
	path := filepath.Join(f.dir, name)
	if err := store.Insist(f.dir, func() error { return os.WriteFile(path+".new", content, 0o600) }); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func readToken(dir, file string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(text)), err
}

// ErrNoGateway means that no gateway is serving from a data folder.
var ErrNoGateway = errors.New("no gateway is running")

// find returns the admin address and token of the gateway that serves from a data folder.
func find(dir string) (address, token string, err error) {
	none := fmt.Errorf("%w with the data folder %s: start `graft serve`, or name its file with -c", ErrNoGateway, dir)
	lock, err := os.Open(filepath.Join(dir, lockFile))
	if errors.Is(err, os.ErrNotExist) {
		return "", "", none
	} else if err != nil {
		return "", "", err
	}
	running := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
	_ = lock.Close()
	if !running {
		return "", "", none
	}
	// A gateway that has just taken the folder is about to say where it listens.
	text, err := os.ReadFile(filepath.Join(dir, addressFile))
	for tries := 0; errors.Is(err, os.ErrNotExist) && tries < 100; tries++ {
		time.Sleep(20 * time.Millisecond)
		text, err = os.ReadFile(filepath.Join(dir, addressFile))
	}
	if err != nil {
		return "", "", err
	}
	var a addresses
	if err := json.Unmarshal(text, &a); err != nil {
		return "", "", fmt.Errorf("%s: %w", filepath.Join(dir, addressFile), err)
	}
	if a.Version > addressVersion {
		return "", "", fmt.Errorf("%s: format %d is from a later graft, and this one reads up to %d: upgrade graft", filepath.Join(dir, addressFile), a.Version, addressVersion)
	}
	token, err = readToken(dir, tokenFile)
	return a.Admin, token, err
}
