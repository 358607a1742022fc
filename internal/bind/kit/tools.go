package kit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Compiler returns the C compiler's command, which is the one that cgo uses.
func Compiler() []string { return strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "gcc")) }

// Missing is the error for a tool or header, with the packages that have it on Debian and on Fedora.
func Missing(what, debian, fedora string) error {
	return fmt.Errorf("%s is missing: install %s (Debian, Ubuntu) or %s (Fedora, RHEL)", what, debian, fedora)
}

// Run runs a command in a folder and returns its output. A nil environment is this process's.
func Run(ctx context.Context, folder string, environment []string, name string, arguments ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, name, arguments...)
	command.Dir, command.Env, command.Stdout, command.Stderr = folder, environment, &stdout, &stderr
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, cmp.Or(ctx.Err(), err), strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}

// HasHeader reports whether the compiler finds a header.
func HasHeader(ctx context.Context, header string, flags ...string) bool {
	cc := append(Compiler(), flags...)
	_, err := Run(ctx, "", nil, cc[0], append(cc[1:], "-E", "-include", header, "-x", "c", os.DevNull, "-o", os.DevNull)...)
	return err == nil
}
