//go:build linux

package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed testdata
var testdata embed.FS

// isolate prepares a folder, and runs the soak there in new namespaces. The folder is kept if that fails.
func isolate(o options) error {
	dir, err := os.MkdirTemp("", "graft-soak-")
	if err != nil {
		return err
	}
	if err := prepare(dir, o.graft); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	cmd := exec.Command("/proc/self/exe", append(os.Args[1:], fmt.Sprint("-seed=", o.seed))...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), roleVariable+"=soak"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := cmd.Start(); err != nil {
		return errors.Join(fmt.Errorf("this needs user namespaces, which the system refuses: %w", err), os.RemoveAll(dir))
	}
	if cmd.Wait() == nil {
		return os.RemoveAll(dir)
	}
	for _, large := range append([]string{"binding"}, binaries[:]...) {
		_ = os.RemoveAll(filepath.Join(dir, large))
	}
	return fmt.Errorf("failed with -seed %d; the logs are in %s", o.seed, dir)
}

// binaries are two copies of graft, between which upgrades go.
var binaries = [2]string{"graft-0", "graft-1"}

func prepare(dir, graft string) error {
	binary, err := os.ReadFile(graft)
	if err != nil {
		return err
	}
	certificate, err := newCertificate()
	err = errors.Join(err, os.CopyFS(dir, testdata))
	for name, content := range map[string][]byte{
		binaries[0]: binary, binaries[1]: binary, "server.pem": certificate, journalFile: nil,
		"testdata/go.mod": []byte("module pricing\n\ngo 1.24\n"),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o700))
	}
	if err != nil {
		return err
	}
	bind := exec.Command(filepath.Join(dir, binaries[0]), "bind", ".", "--lang", "python", "-o", "../binding")
	bind.Dir = filepath.Join(dir, "testdata")
	if output, err := bind.CombinedOutput(); err != nil {
		return fmt.Errorf("graft bind: %w\n%s", err, output)
	}
	return nil
}

// newCertificate returns one for the loopback address, with its key.
func newCertificate() ([]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}

// furnish makes the new namespaces usable: /proc shows their processes, and their loopback is up.
func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is for the soak's own use: unset it", roleVariable)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bringing up the loopback", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
}
