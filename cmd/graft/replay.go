package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay NAME [GROUP]",
		Short: "Rerun the stored mismatches against today's Go side, and fail while any differs",
		Example: `  graft replay prices
  graft replay prices -H "Authorization: Bearer $TOKEN" --value api_key=$KEY
  graft replay prices -H @headers.txt`,
		Args: arguments(1, 2),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	headers := cmd.Flags().StringArrayP("header", "H", nil, "a `header` that was redacted, as \"Name: value\", or @FILE with one on each line")
	values := cmd.Flags().StringArray("value", nil, "a cookie, query parameter, field or segment that was redacted, as `NAME=VALUE`, or @FILE")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var request admin.Replay
		var badHeader, badValue error
		request.Headers, badHeader = readSupplied("--header", ":", *headers)
		request.Values, badValue = readSupplied("--value", "=", *values)
		if err := errors.Join(badHeader, badValue); err != nil {
			return wrongCall{err}
		}
		all, err := replayGroups(place, args[0], args[1:], request)
		if err != nil {
			return err
		}
		outcomes := map[admin.Outcome]int{}
		for _, s := range all.Samples {
			outcomes[s.Outcome]++
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), all)
		} else {
			printReplayed(cmd.OutOrStdout(), all, outcomes)
		}
		return errors.Join(err, replayVerdict(outcomes))
	}
	return cmd
}

// readSupplied never repeats an argument in an error, since it is a secret.
func readSupplied(flag, separator string, arguments []string) (map[string]string, error) {
	supplied := map[string]string{}
	for _, text := range arguments {
		if file, ok := strings.CutPrefix(text, "@"); ok {
			content, err := os.ReadFile(file)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", flag, err)
			}
			if text = strings.TrimPrefix(string(content), "\uFEFF"); strings.ContainsRune(text, 0) {
				return nil, fmt.Errorf("%s: %s must be saved as UTF-8", flag, file)
			}
		}
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line == "" {
				continue
			}
			name, value, ok := strings.Cut(line, separator)
			if !ok || name == "" {
				return nil, fmt.Errorf("%s takes NAME%sVALUE", flag, separator)
			}
			supplied[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return supplied, nil
}

// replayGroups replays the given groups, or with none all of them.
func replayGroups(place *place, name string, groups []string, request admin.Replay) (*admin.Replayed, error) {
	listed := len(groups) == 0
	if listed {
		var diffs admin.Diffs
		if err := place.call(http.MethodGet, admin.Path(name, "diffs"), nil, &diffs); err != nil {
			return nil, err
		}
		for _, g := range diffs.Groups {
			groups = append(groups, g.ID)
		}
	}
	all := &admin.Replayed{Migration: name, Samples: []admin.Rerun{}}
	for _, request.Group = range groups {
		var one admin.Replayed
		if err := place.call(http.MethodPost, admin.Path(name, "replay"), request, &one); err != nil && (!listed || !isGone(err)) {
			return nil, err
		}
		all.Samples = append(all.Samples, one.Samples...)
	}
	return all, nil
}

func replayVerdict(outcomes map[admin.Outcome]int) error {
	switch {
	case outcomes[admin.OutcomeDiffers] > 0:
		return fmt.Errorf("the Go side still differs on %s", count(outcomes[admin.OutcomeDiffers], "sample"))
	case outcomes[admin.OutcomeFailed] > 0:
		return fmt.Errorf("the Go side gave no answer to %s", count(outcomes[admin.OutcomeFailed], "sample"))
	case outcomes[admin.OutcomeSkipped] > 0 && outcomes[admin.OutcomeSame] == 0:
		return errors.New("no sample could be judged")
	}
	return nil
}

func printReplayed(w io.Writer, all *admin.Replayed, outcomes map[admin.Outcome]int) {
	if len(all.Samples) == 0 {
		fmt.Fprintf(w, "%s: no samples to replay\n", all.Migration)
		return
	}
	for _, s := range all.Samples {
		fmt.Fprintf(w, "%s  %-7s  %s\n", s.Group, s.Outcome, printable(s.Call))
		if s.Reason != "" {
			fmt.Fprintln(w, "   ", printable(s.Reason))
		}
		printDifferences(w, s.Differences)
		if s.Missing != nil && s.Outcome == admin.OutcomeDiffers {
			fmt.Fprintf(w, "    sent with placeholders in %s: --header and --value supply what was redacted\n", printable(strings.Join(s.Missing, ", ")))
		}
	}
	fmt.Fprintf(w, "\n%s: %d same, %d different, %d failed, %d skipped\n", all.Migration,
		outcomes[admin.OutcomeSame], outcomes[admin.OutcomeDiffers], outcomes[admin.OutcomeFailed], outcomes[admin.OutcomeSkipped])
}
