package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// workload is reads of whole files of one size, taken in turn. They are more than the readers, since Tahoe's readers of one
// file share their work.
type workload struct {
	size        int64
	files       int
	concurrency string
}

// figures are those of a step in graft ramp's result.json, or of one of its repeats.
type figures struct {
	Concurrency, Failed int
	Bytes               float64 `json:"bytes_per_second"`
	CPU                 float64 `json:"cpu_ms_per_mb"`
	Memory              float64 `json:"memory_bytes"`
	P50                 float64 `json:"p50_ms"`
	Repeats             []figures
}

// side is a whole read path. Its first process is the one that users reach.
type side struct {
	name      string
	processes []*process
}

// measure is step 4. The summary has the first workload, at its highest concurrency.
func (t *tutorial) measure() {
	var lists []string
	for i, w := range t.measured {
		var list strings.Builder
		for range w.files {
			list.WriteString("/uri/" + t.store(w.size).cap + "\n")
		}
		lists = append(lists, t.path(fmt.Sprint("requests-", i)))
		write(lists[i], list.String())
	}
	if t.coldStart { // Python is not to be charged with the memory that uploads left behind.
		t.stop(append(slices.Clone(t.storage), t.client)...)
		for i, node := range t.storage {
			t.storage[i] = t.runTahoe(node.Dir, node.address)
		}
		t.listening(t.storage...)
		t.client = t.runTahoe(t.client.Dir, t.client.address)
	}
	t.connected(t.client)
	direct, behind := t.startGoStorage(), t.startGoStorage()
	_, fronts := t.frontStorage("graft-measured-", "done", behind)
	client := t.startGoClient("client-measured-behind-graft", fronts)
	sides := []side{
		{"python", append([]*process{t.client}, t.storage...)},
		{"go", append([]*process{t.startGoClient("client-measured", direct)}, direct...)},
		{"go+graft", slices.Concat([]*process{t.frontClient("graft-measured-", "done", t.client, client).process, client}, fronts, behind)},
	}
	t.say("Each side is a client and %d storage nodes, with TLS on every hop. go+graft also counts a gateway in front of each.", t.nodes)
	t.say("All share %d cores with graft ramp. Ratios are to Python: the median of %d interleaved repeats, and their range.\n", runtime.NumCPU(), t.repeats)
	t.say("  %-10s%-9s%-10s%8s%11s%11s%10s   %-26s%-26s%s", "FILES", "READERS", "SIDE", "MB/S", "CPU MS/MB", "MEMORY MB", "P50 MS", "THROUGHPUT", "CPU A MB", "MEMORY")
	for i, w := range t.measured {
		steps := t.ramp(sides, lists[i], w.concurrency)
		for load, python := range steps[0] {
			for j, s := range sides {
				f := steps[j][load]
				claim(f.Failed == 0 && f.Bytes > 0, "%d of %s's reads failed", f.Failed, s.name)
				row := fmt.Sprintf("  %-10s%-9d%-10s%8.1f%11.2f%11.0f%10.1f   ", megabytes(w.size), f.Concurrency, s.name, f.Bytes/1e6, f.CPU, f.Memory/1e6, f.P50)
				if j > 0 {
					medians, text := compare(f, python)
					if row += text; i == 0 && j == 1 {
						t.Throughput, t.CPUPerMB, t.Memory = &medians[0], &medians[1], &medians[2]
					}
				}
				t.say("%s", strings.TrimRight(row, " "))
			}
		}
	}
	verdict := map[bool]string{true: "met", false: "MISSED"}
	t.say("\nAt least 5 x the throughput: %s. At most 0.15 x the CPU a MB: %s. At most 0.5 x the memory: %s.",
		verdict[*t.Throughput >= 5], verdict[*t.CPUPerMB <= 0.15], verdict[*t.Memory <= 0.5])
}

// ramp returns the steps of each side.
func (t *tutorial) ramp(sides []side, list, concurrency string) (steps [][]figures) {
	args := []string{
		"ramp", "--requests", list, "--concurrency", concurrency, "--step", t.step.String(), "--warmup", t.step.String(),
		"--repeats", strconv.Itoa(t.repeats), "--p99", "2m", "--timeout", "2m", "--ca", t.webCert, "-o", list + "-report",
	}
	for _, s := range sides {
		var pids []string
		for _, p := range s.processes {
			pids = append(pids, strconv.Itoa(p.Process.Pid))
		}
		args = append(args, "https://"+s.processes[0].address, "--name", s.name, "--pid", strings.Join(pids, "+"))
	}
	t.output(t.command(t.dir, t.graft, args...))
	var result struct{ Targets []struct{ Steps []figures } }
	must(json.Unmarshal(get(os.ReadFile(filepath.Join(list+"-report", "result.json"))), &result))
	for _, target := range result.Targets {
		steps = append(steps, target.Steps)
	}
	return steps
}

// compare returns the median ratios of throughput, CPU and memory, and those with their ranges as text.
func compare(step, python figures) (medians [3]float64, text string) {
	var ratios [3][]float64
	for i, f := range step.Repeats {
		p := python.Repeats[i]
		for j, ratio := range []float64{f.Bytes / p.Bytes, f.CPU / p.CPU, f.Memory / p.Memory} {
			ratios[j] = append(ratios[j], ratio)
		}
	}
	for j, r := range ratios {
		slices.Sort(r)
		medians[j] = math.Round(r[len(r)/2]*1e4) / 1e4
		text += fmt.Sprintf("%-26s", fmt.Sprintf("%.3g (%.3g-%.3g)", medians[j], r[0], r[len(r)-1]))
	}
	return medians, text
}
