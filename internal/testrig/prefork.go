package testrig

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Gunicorn serves a WSGI application, named as module:variable, from a folder. It returns the server's URL.
func Gunicorn(t testing.TB, dir, app string) string {
	return prefork(t, "gunicorn", "--bind", "fd://3", "--workers", "2", "--chdir", dir, app)
}

// Starlet serves a PSGI file, and returns the server's URL.
func Starlet(t testing.TB, file string) string {
	return prefork(t, "plackup", "-s", "Starlet", "-E", "deployment", "--max-workers", "2", "-a", file)
}

// prefork gives a server its listening socket, so a request can be made at once and waits for the server to start.
func prefork(t testing.TB, name string, args ...string) string {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	defer l.Close()
	socket, err := l.File()
	Must(t, err)
	defer socket.Close()
	cmd, log := exec.Command(name, args...), new(Log)
	cmd.Env = append(os.Environ(), "SERVER_STARTER_PORT="+l.Addr().String()+"=3", "PYTHONDONTWRITEBYTECODE=1", "HOME="+t.TempDir())
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = []*os.File{socket}, log, log, &syscall.SysProcAttr{Setpgid: true}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if _ = cmd.Wait(); t.Failed() {
			t.Log(log)
		}
	})
	return "http://" + l.Addr().String()
}
