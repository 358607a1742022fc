package testrig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Reader follows a page of the manual at a shell, in a folder of its own.
type Reader struct {
	testing.TB
	Page, Folder string
	// Env is added to the environment.
	Env []string
	// Swaps are pairs of what the page has, such as an address, and what the test has in its place.
	Swaps []string
}

// NewReader opens a page, by its path from the project's folder.
func NewReader(t testing.TB, page string, swaps ...string) *Reader {
	return &Reader{TB: t, Page: page, Folder: t.TempDir(), Env: []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1"}, Swaps: swaps}
}

// address matches the host of a URL, and a loopback port that the kernel did not pick.
var address = regexp.MustCompile(`://[\w.-]+(?::\d+)?|(?:localhost|127\.0\.0\.1):\d{2,4}\b`)

// Swap returns a text as the test runs it. It ends the test if an address is left that is not of the test's own.
func (r *Reader) Swap(text string) string {
	r.Helper()
	text = strings.NewReplacer(r.Swaps...).Replace(text)
	for _, found := range address.FindAllString(text, -1) {
		if port, own := strings.CutPrefix(found, "://127.0.0.1:"); !own || len(port) < 5 {
			r.Fatalf("%s: nothing takes the place of %s in:\n%s", r.Page, found, text)
		}
	}
	return text
}

// Example returns the page's first example in a language that has some text in it, as the test runs it.
func (r *Reader) Example(language, part string) string {
	r.Helper()
	return r.Swap(Example(r, r.Page, language, part))
}

// Command returns the page's first command that has some text in it. One in a sentence counts if it is just that text.
func (r *Reader) Command(part string) Command {
	r.Helper()
	blocks, prose := Blocks(Page(r, r.Page))
	for _, b := range blocks {
		for _, c := range b.Commands() {
			if strings.Contains(c.Text, part) {
				return c
			}
		}
	}
	if !strings.Contains(prose, "`"+part+"`") {
		r.Fatalf("%s has no command with %q", r.Page, part)
	}
	return Command{Text: part}
}

// Write makes a file in the folder.
func (r *Reader) Write(name, content string) {
	r.Helper()
	path := filepath.Join(r.Folder, name)
	Must(r, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(r, os.WriteFile(path, []byte(content), 0o644))
}

func (r *Reader) shell(ctx context.Context, script string) (*exec.Cmd, *Log) {
	r.Helper()
	cmd, log := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", r.Swap(script)), new(Log)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.Folder, append(os.Environ(), r.Env...), log, log
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, patience
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, log
}

// Try runs a script, and returns all that it printed.
func (r *Reader) Try(script string) (string, error) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 5*patience)
	defer cancel()
	cmd, log := r.shell(ctx, script)
	err := cmd.Run()
	return log.String(), err
}

// Run runs a script, which must succeed and print each of some texts.
func (r *Reader) Run(script string, texts ...string) string {
	r.Helper()
	output, err := r.Try(script)
	if err != nil {
		r.Fatalf("%s: %s: %v\n%s", r.Page, script, err, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.Errorf("%s: %s does not print %q:\n%s", r.Page, script, text, output)
		}
	}
	return output
}

// Follow runs the page's command that has some text in it. It must print each of some texts, and just what the page shows, if any.
func (r *Reader) Follow(part string, texts ...string) string {
	r.Helper()
	c := r.Command(part)
	output := r.Run(c.Text, texts...)
	if c.Output != "" && output != c.Output {
		r.Errorf("%s: %s prints:\n%s\nand the page shows:\n%s", r.Page, c.Text, output, c.Output)
	}
	return output
}

// Start runs a server, with or without & after it, until stop is called or the test ends.
func (r *Reader) Start(command string) (log *Log, stop func()) {
	r.Helper()
	cmd, log := r.shell(context.Background(), strings.TrimSuffix(command, "&"))
	Must(r, cmd.Start())
	stop = sync.OnceFunc(func() { _, _ = cmd.Cancel(), cmd.Wait() })
	r.Cleanup(func() {
		if stop(); r.Failed() || strings.Contains(log.String(), "DATA RACE") {
			r.Errorf("%s logged:\n%s", command, log)
		}
	})
	return log, stop
}
