package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/migration"
	"graft/internal/stage"
)

// shownEndpoints is how many endpoints of each migration the overview lists.
const shownEndpoints = 60

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the stage and evidence of each migration, and which endpoints are ready to move",
		Args:  arguments(0, 1),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	asYAML := cmd.Flags().Bool("yaml", false, "print only the configuration that moves the ready endpoints")
	cmd.MarkFlagsMutuallyExclusive("json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, limit, w := "/api/migrations", shownEndpoints, cmd.OutOrStdout()
		if len(args) == 1 {
			path, limit = admin.Path(args[0]), 0
		}
		var status admin.Status
		switch err := place.call(http.MethodGet, path, nil, &status); {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(w, status)
		case *asYAML:
			return printProposal(w, status.Migrations)
		}
		if status.StoreError != "" {
			cmd.PrintErrln("warning: the replicas cannot be reached, and nothing is promoted:", printable(status.StoreError))
		}
		if status.DatafileError != "" {
			cmd.PrintErrln("warning: the flags' datafile is not current:", printable(status.DatafileError))
		}
		printStatus(w, status.Migrations, limit)
		return nil
	}
	return cmd
}

func printProposal(w io.Writer, migrations []admin.Migration) error {
	migrations = slices.DeleteFunc(migrations, func(m admin.Migration) bool { return m.YAML == "" })
	switch len(migrations) {
	case 0:
		return errors.New("no endpoint is ready to move, or its migration is held or past shadow: see `graft status`")
	case 1:
		_, err := io.WriteString(w, migrations[0].YAML)
		return err
	}
	return wrongCallf("several migrations have ready endpoints: name one, such as %s", migrations[0].Name)
}

func printStatus(w io.Writer, migrations []admin.Migration, limit int) {
	if len(migrations) == 0 {
		fmt.Fprintln(w, "The gateway is running, with no migration.")
		return
	}
	rows := [][]string{{"MIGRATION", "STAGE", "COMPARED", "AGREE", "CAUSES", "SKIPPED", "ANSWERED BY GO"}}
	for _, m := range migrations {
		at := m.Stage.String()
		if m.Held {
			at += " (held)"
		} else if m.Flag != "" && m.Stage > 0 && m.Stage != stage.Done {
			at += " (by flag)"
		}
		rows = append(rows, []string{
			m.Name, at, fmt.Sprint(m.Compared), percent(m.Compared-m.Mismatched-m.Noise, m.Compared), fmt.Sprint(m.Causes),
			fmt.Sprint(m.Eligible - m.Compared - m.Pending()), fmt.Sprintf("%d of %d", m.Answered.Go, m.Answered.Go+m.Answered.Legacy),
		})
	}
	printTable(w, "", rows)
	for i := range migrations {
		printMigration(w, &migrations[i], limit)
	}
}

func printMigration(w io.Writer, m *admin.Migration, limit int) {
	fmt.Fprintf(w, "\n%s, at %s since %s\n", m.Name, m.Stage, m.Since.Local().Format(timeFormat))
	if m.Held {
		fmt.Fprintf(w, "  held: %s\n", printable(m.Reason))
	}
	printFlag(w, m)
	printGuard(w, m, limit)
	if len(m.Skipped) > 0 {
		fmt.Fprintf(w, "  skipped: %s\n", skips(m.Skipped))
	}
	if m.Noise > 0 {
		fmt.Fprintf(w, "  noise alone in %s: `graft diffs %s --suggest` prints rules for it\n", count(m.Noise, "comparison"), m.Name)
	}
	if m.Fallbacks > 0 {
		fmt.Fprintf(w, "  legacy answered %s that Go had failed\n", count(m.Fallbacks, "call"))
	}
	rows := [][]string{{"ENDPOINT", "REQUESTS", "COMPARED", "AGREE", "VERDICT"}}
	for i, e := range m.Endpoints {
		if limit == 0 || i < limit || e.Ready {
			rows = append(rows, []string{
				strings.TrimSpace(e.Method + " " + e.Host + e.Path), fmt.Sprint(e.Requests), fmt.Sprint(e.Compared),
				percent(e.Compared-e.Mismatched-e.Noise, e.Compared), verdict(m, &e),
			})
		}
	}
	if len(m.Endpoints) > 0 {
		printTable(w, "  ", rows)
	}
	if more := len(m.Endpoints) - (len(rows) - 1); more > 0 {
		fmt.Fprintf(w, "  and %d more: `graft status %s` lists all\n", more, m.Name)
	}
	printFunctions(w, m, limit)
	if m.Causes > 0 {
		fmt.Fprintf(w, "  `graft diffs %s` shows the causes.\n", m.Name)
	}
	if m.YAML != "" {
		how := "add these under the existing routes: and migrations: of the file"
		if m.WholeFile {
			how = "serve this as graft.yaml"
		}
		fmt.Fprintf(w, "\n  To move the ready endpoints, %s\n  (`graft status %s --yaml` prints it alone):\n\n", how, m.Name)
		for line := range strings.Lines(m.YAML) {
			fmt.Fprint(w, "    ", line)
		}
	}
}

func printFlag(w io.Writer, m *admin.Migration) {
	state := "within a share, Go answers only those for whom it is on"
	switch {
	case m.Flag == "":
		return
	case m.Stage == stage.Done:
		state = "not asked at done"
	case m.FlagError != "":
		state = "it picks nobody: " + m.FlagError
	}
	if len(m.Functions) > 0 && m.Stage != stage.Done {
		state += "; legacy answers the functions' callers until done"
	}
	fmt.Fprintf(w, "  flag %s: %s\n", printable(m.Flag), printable(state))
}

func printGuard(w io.Writer, m *admin.Migration, limit int) {
	g := &m.Guard
	if m.Held {
		fmt.Fprintf(w, "  verdict: roll back. `graft history %s` has the cause, and `graft move` clears the hold.\n", m.Name)
		return
	}
	word := strings.ReplaceAll(g.Verdict, "_", " ")
	switch {
	case g.Next == nil:
		word += " (no step is left)"
	case g.Verdict == migration.Promote:
		word += " to " + g.Next.String()
	default:
		word += " for " + g.Next.String()
	}
	fmt.Fprintf(w, "  verdict: %s: %s\n", word, printable(g.Reason))
	if n := g.Needs; n != (migration.Needs{}) {
		fmt.Fprintf(w, "  still needed: %s, %s, %s of dwell\n", count(n.Calls, "good call"), count(n.Keys, "key"), time.Duration(n.Seconds)*time.Second)
	}
	if limit > 0 || len(g.Parts) == 0 || !m.Stage.Compares() {
		return
	}
	rate := func(r migration.Rate) string {
		return fmt.Sprintf("%d of %d, below %.3g%%", r.Count, r.Of, 100*r.Bound)
	}
	rows := [][]string{{"PART", "BUILD", "KEYS", "MISMATCHES", "ERRORS", "GUARD"}}
	for _, p := range g.Parts {
		rows = append(rows, []string{p.Name, cmp.Or(p.Build, "-"), fmt.Sprint(p.Keys), rate(p.Mismatches), rate(p.Errors), cmp.Or(p.Reason, "within the limits")})
	}
	printTable(w, "  ", rows)
}

func verdict(m *admin.Migration, e *admin.Endpoint) string {
	switch {
	case e.Ready && len(e.Accepted) > 0:
		return "ready (" + count(len(e.Accepted), "accepted cause") + ")"
	case e.Ready:
		return "ready"
	case len(e.Groups) > 0:
		return "differs: " + count(len(e.Groups), "cause")
	case len(e.Noisy) > 0:
		return "noise: " + count(len(e.Noisy), "field")
	case e.Failing():
		return "Go gave no answer to " + fmt.Sprint(e.Failed)
	case e.Writes && e.Compared == 0:
		return "writes: not compared"
	case !m.Stage.Compares():
		return "not compared at " + m.Stage.String()
	case e.Incomparable():
		return "often cannot be compared: " + skips(e.Skipped)
	case e.Needs() > 0:
		text := "needs " + count(e.Needs(), "more comparison")
		if e.Succeeded < e.Compared {
			text += " with a status below 400"
		}
		if len(e.Skipped) > 0 {
			text += " (skipped: " + skips(e.Skipped) + ")"
		}
		return text
	case e.NeedsIDs > 0:
		return "needs " + count(e.NeedsIDs, "more different id")
	}
	return "agrees, but is no one endpoint"
}

func skips(counts map[migration.Skip]int64) string {
	var list []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, fmt.Sprintf("%d %s", counts[reason], reason))
	}
	return strings.Join(list, ", ")
}

// percent rounds down, so that only full agreement shows as 100%.
func percent(part, whole int64) string {
	if whole == 0 {
		return "-"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(part*1000/whole)/10), ".0") + "%"
}
