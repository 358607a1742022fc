package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/compare"
	"graft/internal/config"
)

type diffsOptions struct {
	place          *place
	asJSON         *bool
	top            int
	preview, clear bool
	rules          []string
}

func diffsCommand() *cobra.Command {
	var o diffsOptions
	cmd := &cobra.Command{
		Use:   "diffs NAME [GROUP]",
		Short: "Show a migration's mismatches, grouped by cause, or one group's samples",
		Example: `  graft diffs prices
  graft diffs prices 3f9a61c2
  graft diffs prices --rule '{path: $.request_id, as: uuid}'`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.OutOrStdout(), args[0], args[1:]) },
	}
	o.place, o.asJSON = addPlace(cmd), addJSON(cmd)
	f := cmd.Flags()
	f.IntVar(&o.top, "top", 0, "show only the first `N` groups")
	f.BoolVar(&o.preview, "preview", false, "try the rules that are now in the file on the stored samples")
	f.StringArrayVar(&o.rules, "rule", nil, "try a further `rule`, written as in the file, on the stored samples")
	f.BoolVar(&o.clear, "clear", false, "forget the groups that are not accepted, and start the counts afresh")
	for _, other := range []string{"preview", "rule", "json", "top"} {
		cmd.MarkFlagsMutuallyExclusive("clear", other)
	}
	return cmd
}

func (o *diffsOptions) run(w io.Writer, name string, group []string) error {
	switch {
	case o.top < 0:
		return wrongCallf("--top cannot be negative")
	case o.clear && len(group) > 0:
		return wrongCallf("--clear takes no group: it clears them all")
	case o.clear:
		err := o.place.call(http.MethodDelete, admin.Path(name, "diffs"), nil, new(struct{}))
		if err == nil {
			fmt.Fprintf(w, "%s: cleared\n", name)
		}
		return err
	}
	diffs, err := o.fetch(name)
	if err != nil {
		return err
	}
	all := diffs.Groups
	if len(group) > 0 {
		i := slices.IndexFunc(all, func(g admin.Group) bool { return g.ID == group[0] })
		if i < 0 {
			return fmt.Errorf("%q is not in `graft diffs %s`", group[0], name)
		}
		diffs.Groups = all[i : i+1]
	} else if o.top > 0 {
		diffs.Groups = all[:min(o.top, len(all))]
	}
	switch {
	case *o.asJSON:
		return printJSON(w, diffs)
	case len(group) > 0:
		printSamples(w, &diffs.Groups[0])
	case o.preview || o.rules != nil:
		printPreview(w, diffs)
	default:
		printGroups(w, diffs, all)
	}
	return nil
}

func (o *diffsOptions) fetch(name string) (*admin.Diffs, error) {
	diffs := new(admin.Diffs)
	if !o.preview && o.rules == nil {
		return diffs, o.place.call(http.MethodGet, admin.Path(name, "diffs"), nil, diffs)
	}
	request := admin.Preview{Add: !o.preview}
	if o.preview {
		c, err := config.Load(o.place.file)
		if err != nil {
			return nil, errors.Join(err, errors.New("--preview reads the rules from the file; --rule needs none"))
		}
		m, err := c.Migration(name)
		if err != nil {
			return nil, err
		}
		request.Rules = m.Compare
	}
	for _, text := range o.rules {
		rules, err := config.ParseRules(text)
		if err != nil {
			return nil, wrongCallf("--rule: %w", err)
		}
		request.Rules = append(request.Rules, rules...)
	}
	return diffs, o.place.call(http.MethodPost, admin.Path(name, "preview"), request, diffs)
}

func printGroups(w io.Writer, diffs *admin.Diffs, all []admin.Group) {
	if len(all) == 0 {
		fmt.Fprintf(w, "%s: no mismatches\n", diffs.Migration)
		return
	}
	open := len(slices.DeleteFunc(slices.Clone(all), func(g admin.Group) bool { return !g.Open() }))
	fmt.Fprintf(w, "%s: %s of mismatch\n", diffs.Migration, count(open, "cause"))
	for i := range diffs.Groups {
		g := &diffs.Groups[i]
		fmt.Fprintln(w)
		printGroup(w, g)
		if g.Open() && len(g.Samples) > 0 {
			s := &g.Samples[0]
			if i := slices.IndexFunc(s.Differences, g.Is); i >= 0 {
				printTable(w, "    ", [][]string{{"legacy", s.Differences[i].Legacy}, {"go", s.Differences[i].Go}})
			}
			fmt.Fprintln(w, "   ", printable(s.Curl))
		}
	}
	if more := len(all) - len(diffs.Groups); more > 0 {
		fmt.Fprintf(w, "\nand %d more\n", more)
	}
	fmt.Fprintf(w, "\n`graft diffs %[1]s GROUP` shows a group's samples; `graft accept %[1]s GROUP --why TEXT` accepts it.\n", diffs.Migration)
}

func printGroup(w io.Writer, g *admin.Group) {
	const shown = 3
	endpoints := strings.Join(g.Endpoints[:min(shown, len(g.Endpoints))], ", ")
	if len(g.Endpoints) > shown {
		endpoints += " and more"
	}
	fmt.Fprintf(w, "%s  %s  %s  (%s, last %s)\n    on %s\n", g.ID, printable(g.Path), g.Kind,
		count(g.Count, "time"), g.Last.Local().Format(timeFormat), printable(endpoints))
	if g.Accepted != nil {
		fmt.Fprintf(w, "    accepted: %s\n", printable(g.Accepted.Why))
	} else if !g.Open() {
		fmt.Fprintln(w, "    covered by a rule now")
	}
}

func printSamples(w io.Writer, g *admin.Group) {
	printGroup(w, g)
	for i := range g.Samples {
		s := &g.Samples[i]
		fmt.Fprintf(w, "\n%s %s  (%s)\n", s.Method, printable(string(s.Target)), s.At.Local().Format(timeFormat))
		printDifferences(w, s.Differences)
		fmt.Fprintln(w, "   ", printable(s.Curl))
	}
	fmt.Fprintln(w, "\n--json has both replies of each sample.")
}

func printDifferences(w io.Writer, differences []compare.Difference) {
	for _, d := range differences {
		fmt.Fprintf(w, "    %s  %s\n", printable(d.Path), d.Kind)
		printTable(w, "      ", [][]string{{"legacy", d.Legacy}, {"go", d.Go}})
	}
}

var previewWords = map[admin.Coverage]string{
	admin.CoveredAll: "goes away", admin.CoveredSome: "goes away in some samples", admin.CoveredNone: "stays",
	admin.CoveredUnknown: "cannot tell: no sample was kept whole",
}

func printPreview(w io.Writer, diffs *admin.Diffs) {
	rows, gone := [][]string{{"GROUP", "PATH", "KIND", "COUNT", "WITH THESE RULES"}}, 0
	for _, g := range diffs.Groups {
		rows = append(rows, []string{g.ID, g.Path, g.Kind, fmt.Sprint(g.Count), previewWords[g.Covered]})
		if g.Covered == admin.CoveredAll {
			gone++
		}
	}
	for _, d := range diffs.New {
		rows = append(rows, []string{"-", d.Path, d.Kind, "-", "appears"})
	}
	printTable(w, "", rows)
	fmt.Fprintf(w, "\n%d of %s would go away, judged on the stored samples. Nothing has been changed.\n", gone, count(len(diffs.Groups), "group"))
}
