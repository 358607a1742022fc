package report

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"graft/internal/ramp/result"
	"graft/internal/testrig"
)

// sample has a target for each capacity, ramped from 100 to 800 a second.
func sample(capacities ...float64) *result.Result {
	r := &result.Result{Version: result.Version, Settings: result.Settings{Mode: result.Rates, P99Ms: 50, FailureRatio: 0.001, StepSeconds: 2, Repeats: 3}}
	for i, capacity := range capacities {
		t := &result.Target{Name: fmt.Sprint("side", i+1)}
		for rate := 100.0; rate <= 800; rate += 100 {
			step := &result.Step{Rate: int(rate)}
			for _, noise := range []float64{0.9, 1.1, 1} {
				ms := noise * (2 + float64(i) + rate/capacity + 5*max(rate-capacity, 0))
				step.Figures = result.Figures{
					P50Ms: ms, P90Ms: 1.5 * ms, P99Ms: 2 * ms, P999Ms: 3 * ms, MaxMs: 4 * ms, Requests: 1000, Throughput: min(rate, capacity),
					CPUMs: 1000 / capacity, Processes: 4, MemoryBytes: 80e6, Met: rate <= capacity,
				}
				slice := result.Slice{Requests: 250, Throughput: step.Throughput * noise, P50Ms: ms, P99Ms: 2 * ms, P999Ms: 3 * ms, CPUCores: step.Throughput / capacity}
				step.Repeats = append(step.Repeats, &result.Repeat{BeganSeconds: rate, Figures: step.Figures, Slices: slices.Repeat([]result.Slice{slice}, 4)})
			}
			t.Steps = append(t.Steps, step)
		}
		t.Conclude()
		r.Targets = append(r.Targets, t)
	}
	return r
}

func live(r *result.Result, rate float64) *result.Result {
	r.Live = &result.Live{Rate: rate, P99Ms: 9, Seconds: 5}
	return r
}

func TestAnOlderPageDoesNotOutliveItsResult(t *testing.T) {
	dir := t.TempDir()
	testrig.Must(t, Save(dir, sample(450)))
	testrig.Must(t, SaveResult(dir, sample(650)))
	if files, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(files, []string{filepath.Join(dir, result.File)}) {
		t.Errorf("the folder has %v", files)
	}
}

func TestTheHeadlineClaimsOnlyWhatWasMeasured(t *testing.T) {
	cut, limited := sample(50), sample(50)
	cut.Targets[0].Steps = nil
	limited.Targets[0].Steps[0].Generator = "it ran out of open files"
	for _, r := range []*result.Result{cut, limited} {
		if got := Headline(r); got != "This run does not show a capacity." {
			t.Errorf("got %q", got)
		}
	}
	for want, r := range map[string]*result.Result{
		"side1 can take 400 requests a second.":                                                     sample(450),
		"side1 can take at least 800 requests a second.":                                            live(sample(5000), 0),
		"No load was within the limits.":                                                            sample(50, 60),
		"side2 can take the most: 600 requests a second.":                                           sample(450, 650),
		"side1 and side3 can each take at least 800 requests a second.":                             sample(900, 650, 5000),
		"Live traffic is 500 requests a second: side2 can take it; side1 cannot take it.":           live(sample(450, 650), 500),
		"Live traffic is 420 requests a second: these steps do not show whether side1 can take it.": live(sample(450), 420),
		"Live traffic is 900 requests a second: these steps do not show whether side1 can take it.": live(sample(5000), 900),
	} {
		if got := Headline(r); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// untidy lists the labels of the charts that overlap another or leave their chart.
const untidy = `[...document.querySelectorAll("svg")].flatMap(svg => {
	const frame = svg.getBoundingClientRect(), labels = [...svg.querySelectorAll("text")].map(e => [e.textContent, e.getBoundingClientRect()]);
	return labels.filter(([, a], i) => a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 2 || a.bottom > frame.bottom + 2 ||
		labels.some(([, b], j) => i != j && a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)).map(([text]) => text);
})`

func TestThePageInABrowser(t *testing.T) {
	browser := testrig.NewBrowser(t)
	dir := t.TempDir()
	open := func(name, file string, saved error) {
		t.Helper()
		if saved != nil {
			t.Fatal(saved)
		}
		browser.Open("file://" + filepath.Join(dir, name, file))
		browser.Screenshot("ramp-" + name)
		if labels := testrig.Eval[[]string](browser, untidy); len(labels) > 0 {
			t.Errorf("%s: these labels cannot be read: %q", name, labels)
		}
	}
	count := func(selector string) int {
		return testrig.Eval[int](browser, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
	}
	expect := func(selector, want string) {
		t.Helper()
		if got := strings.Join(strings.Fields(browser.Text(selector)), " "); !strings.Contains(got, want) {
			t.Errorf("%s says %q, want %q", selector, got, want)
		}
	}

	one := sample(450)
	one.Targets[0].Name = `</title><img src=x onerror="alert(1)">`
	open("one", PageFile, Save(filepath.Join(dir, "one"), one))
	expect("h1", one.Targets[0].Name+" can take 400 requests a second.")
	expect("#answer", "400 2.22 ms 80 MB At 500/s, p99 was 506 ms.")
	if count("img, script") > 0 {
		t.Error("a name became markup")
	}
	csv, _ := os.ReadFile(filepath.Join(dir, "one", CSVFile))
	if link := testrig.Eval[string](browser, `document.querySelector("a[download]").href`); len(csv) == 0 || !strings.HasSuffix(link, base64.StdEncoding.EncodeToString(csv)) {
		t.Error("the page does not carry the CSV")
	}

	open("four", PageFile, Save(filepath.Join(dir, "four"), live(sample(250, 5000, 450, 450), 300)))
	expect("h1", "side2, side3 and side4 can take it; side1 cannot")
	expect("#answer", "side2 at least 800 ≥ 2.6×")
	for selector, want := range map[string]int{
		"#headroom .line": 4, "#headroom .bars": 8, "#headroom .missed": 14, "#headroom .live-mark": 1, "#over-time .line": 24, "#percentiles .band": 4,
	} {
		if got := count(selector); got != want {
			t.Errorf("%d of %s, want %d", got, selector, want)
		}
	}
	// Live traffic is drawn at 300: between the capacities of the first target and the third.
	xs := testrig.Eval[[]float64](browser, `[".c0.step:nth-child(2 of .c0.step)", "path.live", ".c2.step:nth-child(4 of .c2.step)"].map(s => {
		const r = document.querySelector("#headroom " + s).getBoundingClientRect(); return (r.left + r.right) / 2 })`)
	if off := xs[1] - (xs[0]+xs[2])/2; xs[0] >= xs[2] || off < -1 || off > 1 {
		t.Errorf("200, 300 and 400 are drawn at %v", xs)
	}
	if bottom := testrig.Eval[float64](browser, `document.querySelector("#headroom svg").getBoundingClientRect().bottom`); bottom > 900 {
		t.Errorf("the answer and the plot take %v pixels, which is more than a screen", bottom)
	}
	browser.Do(chromedp.EmulateViewport(390, 800))
	if width := testrig.Eval[int](browser, "document.documentElement.scrollWidth"); width > 390 {
		t.Errorf("on a phone the page is %d pixels wide", width)
	}
	browser.Do(chromedp.EmulateViewport(1280, 900))

	before, after := sample(650, 5000), sample(350, 5000)
	changes, err := result.Compare(before, after, 0.1)
	if err != nil {
		t.Fatal(err)
	}
	open("comparison", ComparisonFile, SaveComparison(filepath.Join(dir, "comparison"), before, after, changes))
	expect("h1", "side1 got worse.")
	expect("#changes .bad", "side1 capacity 600/s 300/s WORSE")

	for _, url := range browser.Requests() {
		if !strings.HasPrefix(url, "file://"+dir) && !strings.HasPrefix(url, "data:") {
			t.Errorf("the page fetched %s", url)
		}
	}
}

// FuzzWrite holds that any result that can be read can be compared and drawn.
func FuzzWrite(f *testing.F) {
	small, empty, failed := sample(150), live(sample(150, 150), 1e9), sample(150)
	small.Targets[0].Steps = small.Targets[0].Steps[:2]
	empty.Targets[0].Steps, empty.Targets[1].Steps = nil, []*result.Step{{Partial: true, Repeats: []*result.Repeat{{}}}}
	failed.Targets[0].Steps = []*result.Step{{Rate: 1, Repeats: []*result.Repeat{{Slices: []result.Slice{{Requests: 1, Failed: 1}}}}}}
	for _, r := range []*result.Result{small, empty, failed} {
		var text bytes.Buffer
		if err := r.Encode(&text); err != nil {
			f.Fatal(err)
		}
		f.Add(text.Bytes())
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := result.Parse(text)
		if err != nil {
			return
		}
		_, _ = result.Compare(r, small, 0.1)
		var page strings.Builder
		if err := Write(&page, r); err != nil || strings.Contains(page.String(), `NaN `) && !bytes.Contains(text, []byte("NaN")) {
			t.Errorf("%v, or a number is missing", err)
		}
	})
}
