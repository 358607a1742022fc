package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/compare"
	"graft/internal/config"
)

type diffsOptions struct {
	place           *place
	asJSON          *bool
	top             int
	preview, clear  bool
	goTest, suggest bool
	rules           []string
}

func diffsCommand() *cobra.Command {
	var o diffsOptions
	cmd := &cobra.Command{
		Use:   "diffs NAME [GROUP]",
		Short: "Show a migration's mismatches, grouped by cause, or one group's samples",
		Example: `  graft diffs prices
  graft diffs prices 3f9a61c2
  graft diffs prices --rule '{path: $.request_id, as: uuid}'
  graft diffs prices --suggest
  graft diffs prices --go-test > parity/prices_test.go`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0], args[1:]) },
	}
	o.place, o.asJSON = addPlace(cmd), addJSON(cmd)
	f := cmd.Flags()
	f.IntVar(&o.top, "top", 0, "show only the first `N` groups")
	f.BoolVar(&o.preview, "preview", false, "try the rules that are now in the file on the stored samples")
	f.StringArrayVar(&o.rules, "rule", nil, "try a further `rule`, written as in the file, on the stored samples")
	f.BoolVar(&o.clear, "clear", false, "forget all samples and the groups that are not accepted, and start the counts afresh")
	f.BoolVar(&o.goTest, "go-test", false, "print a file of Go tests, one for each cause, that fail until the Go side is mended")
	f.BoolVar(&o.suggest, "suggest", false, "print the narrowest rules that cover what legacy itself changes")
	for _, other := range []string{"preview", "rule", "clear", "go-test", "top"} {
		cmd.MarkFlagsMutuallyExclusive("suggest", other)
	}
	for _, other := range []string{"preview", "rule", "json", "clear"} {
		cmd.MarkFlagsMutuallyExclusive("go-test", other)
	}
	for _, other := range []string{"preview", "rule", "json", "top"} {
		cmd.MarkFlagsMutuallyExclusive("clear", other)
	}
	return cmd
}

func (o *diffsOptions) run(cmd *cobra.Command, name string, group []string) error {
	w := cmd.OutOrStdout()
	switch {
	case o.top < 0:
		return wrongCallf("--top cannot be negative")
	case o.clear && len(group) > 0:
		return wrongCallf("--clear takes no group: it clears them all")
	case o.suggest && len(group) > 0:
		return wrongCallf("--suggest takes no group")
	case o.clear:
		err := o.place.call(http.MethodDelete, admin.Path(name, "diffs"), nil, new(struct{}))
		if err == nil {
			fmt.Fprintf(w, "%s: cleared\n", name)
		}
		return err
	}
	query := url.Values{"top": {fmt.Sprint(o.top)}, "group": group}
	diffs, err := o.fetch(name, "?"+query.Encode())
	switch {
	case err != nil:
		return err
	case o.suggest && *o.asJSON:
		return printJSON(w, map[string]any{"migration": name, "suggestions": append([]admin.Suggestion{}, diffs.Suggestions...)})
	case o.suggest:
		printSuggestions(w, diffs)
	case o.goTest:
		return o.printGoTest(cmd, diffs)
	case *o.asJSON && len(group) > 0:
		return printJSON(w, diffs)
	case *o.asJSON:
		return o.streamJSON(w, diffs)
	case len(group) > 0:
		printSamples(w, &diffs.Groups[0])
	case o.preview || o.rules != nil:
		printPreview(w, diffs)
	default:
		printGroups(w, diffs)
		printRules(w, diffs)
	}
	return nil
}

// streamJSON prints the groups with all their samples, which it fetches a group at a time since they can be large.
func (o *diffsOptions) streamJSON(w io.Writer, diffs *admin.Diffs) error {
	groups := diffs.Groups
	diffs.Groups = []admin.Group{}
	var text strings.Builder
	if err := printJSON(&text, diffs); err != nil {
		return err
	}
	before, after, _ := strings.Cut(text.String(), `"groups": [`)
	fmt.Fprint(w, before, `"groups": [`)
	for i, g := range groups {
		if err := o.fetchSamples(diffs.Migration, &g); err != nil {
			return err
		}
		text.Reset()
		if err := printJSON(&text, g); err != nil {
			return err
		}
		end := ","
		if i == len(groups)-1 {
			end = "\n  "
		}
		fmt.Fprint(w, strings.ReplaceAll("\n"+strings.TrimSpace(text.String()), "\n", "\n    "), end)
	}
	_, err := io.WriteString(w, after)
	return err
}

// fetchSamples gives a listed group its samples in full.
func (o *diffsOptions) fetchSamples(name string, g *admin.Group) error {
	var whole admin.Diffs
	err := o.place.call(http.MethodGet, admin.Path(name, "diffs")+"?group="+url.QueryEscape(g.ID), nil, &whole)
	if err == nil {
		g.Samples = whole.Groups[0].Samples
	} else if isGone(err) {
		return nil
	}
	return err
}

// isGone reports whether a call failed because a group that was listed has since been merged or cleared.
func isGone(err error) bool {
	var refusal *admin.Error
	return errors.As(err, &refusal) && refusal.Status == http.StatusNotFound
}

func (o *diffsOptions) fetch(name, query string) (*admin.Diffs, error) {
	diffs := new(admin.Diffs)
	if !o.preview && o.rules == nil {
		return diffs, o.place.call(http.MethodGet, admin.Path(name, "diffs")+query, nil, diffs)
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
	return diffs, o.place.call(http.MethodPost, admin.Path(name, "preview")+query, request, diffs)
}

func printGroups(w io.Writer, diffs *admin.Diffs) {
	if diffs.Total == 0 {
		fmt.Fprintf(w, "%s: no mismatches\n", diffs.Migration)
		return
	}
	fmt.Fprintf(w, "%s: %s of mismatch\n", diffs.Migration, count(diffs.Causes, "cause"))
	for i := range diffs.Groups {
		g := &diffs.Groups[i]
		fmt.Fprintln(w)
		printGroup(w, g)
		if g.Open() && len(g.Samples) > 0 {
			s := &g.Samples[0]
			if i := slices.IndexFunc(s.Differences, g.Is); i >= 0 {
				printTable(w, "    ", [][]string{{"legacy", s.Differences[i].Legacy}, {"go", s.Differences[i].Go}})
			}
			fmt.Fprintln(w, "   ", printable(s.Call+s.Curl))
		}
	}
	if more := diffs.Total - len(diffs.Groups); more > 0 {
		fmt.Fprintf(w, "\nand %d more\n", more)
	}
	fmt.Fprintf(w, "\n`graft diffs %[1]s GROUP` shows a group's samples; `graft accept %[1]s GROUP --why TEXT` accepts it.\n", diffs.Migration)
}

func printRules(w io.Writer, diffs *admin.Diffs) {
	if len(diffs.Rules) == 0 {
		return
	}
	fmt.Fprintf(w, "\nRules, and how often each has applied since %s:\n", diffs.RulesSince.Local().Format(timeFormat))
	var rows [][]string
	for _, r := range diffs.Rules {
		rows = append(rows, []string{count(r.Applied, "time"), r.YAML()})
	}
	printTable(w, "    ", rows)
}

func printGroup(w io.Writer, g *admin.Group) {
	fmt.Fprintf(w, "%s  %s  %s  (%s, last %s)\n    on %s\n", g.ID, printable(g.Path), g.Kind,
		count(g.Count, "time"), g.Last.Local().Format(timeFormat), firstFew(g.Endpoints))
	if g.Accepted != nil {
		fmt.Fprintf(w, "    accepted: %s\n", printable(g.Accepted.Why))
		if g.Unexcused > 0 {
			fmt.Fprintf(w, "    but since seen %s on other endpoints, where it is a mismatch\n", count(g.Unexcused, "time"))
		}
	} else if g.Covered == admin.CoveredAll {
		fmt.Fprintln(w, "    covered by a rule now")
	} else if g.OnlyNoise {
		fmt.Fprintf(w, "    noise: legacy itself changes it (%s since). --suggest prints a rule.\n", count(g.Noise, "more time"))
	} else if g.Noise > 0 {
		fmt.Fprintf(w, "    and %s as noise, which --suggest prints a rule for\n", count(g.Noise, "time"))
	}
}

func firstFew(endpoints []string) string {
	const shown = 3
	list := printable(strings.Join(endpoints[:min(shown, len(endpoints))], ", "))
	if len(endpoints) > shown {
		list += " and more"
	}
	return list
}

func printSamples(w io.Writer, g *admin.Group) {
	printGroup(w, g)
	for i := range g.Samples {
		s := &g.Samples[i]
		if s.Function != nil {
			printCall(w, s)
			continue
		}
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
