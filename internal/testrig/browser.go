package testrig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// browserPatience bounds each action, and is long enough for Chromium to start on a busy machine.
const browserPatience = 90 * time.Second

// Browser is one tab of a headless Chromium. An action that fails ends the test, and an error on the page's console fails it.
type Browser struct {
	t   testing.TB
	tab context.Context

	mu       sync.Mutex
	requests []string
	problems []string
}

// NewBrowser starts the chromium on PATH with a window of 1280 by 900, and ends it with the test.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; run scripts/need.sh chromium", err)
	}
	// chromedp itself turns background networking off, and the sandbox too when it is root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(browserPatience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	b := &Browser{t: t}
	tab, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, sent.Request.URL)
		}
	}))
	b.tab = tab
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		watching.Wait()
		for _, problem := range b.Problems() {
			t.Error("the browser's console:", problem)
		}
	})
	// The first action starts the browser, which then lives as long as that action's context.
	if err := chromedp.Do(tab); err != nil {
		t.Fatal("start Chromium:", err)
	}
	console := chromedp.Console(tab)
	watching.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == chromedp.ConsoleError {
				b.note(&b.problems, m.String()+" "+m.URL)
			}
		}
	})
	return b
}

func (b *Browser) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

// Requests returns every URL that the tab has asked for.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Problems takes the console's errors so far, which then no longer fail the test.
func (b *Browser) Problems() (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems, b.problems = b.problems, nil
	return problems
}

func act[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, browserPatience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("browser: %s: %v", what, err)
	}
	return value
}

// Do runs any of chromedp's actions, such as Click or EmulateViewport.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	act(b, "act", chromedp.Steps(steps...))
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	act(b, "open "+url, chromedp.Navigate(url))
}

// Text waits for the first element that a CSS selector matches, and returns its text as rendered.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return act(b, "read "+selector, chromedp.Text(chromedp.CSS(selector)))
}

// Await returns once a JavaScript expression is true.
func (b *Browser) Await(expression string) {
	b.t.Helper()
	act(b, "await "+expression, chromedp.Poll[bool]("!!("+expression+")", chromedp.WithPollingTimeout(0)))
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	return act(b, "evaluate "+expression, chromedp.Evaluate[T](expression))
}

// Screenshot saves the whole page as NAME.png in the folder that $GRAFT_SCREENSHOTS names, for a person to look at. Without that
// variable it does nothing.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("GRAFT_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), act(b, "screenshot", chromedp.FullScreenshot(100)), 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
