package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/body"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history NAME [CHANGE]",
		Short: "Show every change of a migration's stage with its cause, or one with the samples behind it",
		Args:  arguments(1, 2),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && strings.Trim(args[1], "0123456789") != "" {
			return wrongCallf("%q is not the number of a change", args[1])
		}
		var history admin.History
		if err := place.call(http.MethodGet, admin.Path(args[0], append([]string{"history"}, args[1:]...)...), nil, &history); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), history)
		}
		return printHistory(cmd.OutOrStdout(), args[0], history.Changes)
	}
	return cmd
}

func printHistory(w io.Writer, name string, changes []admin.Recorded) error {
	if len(changes) == 0 {
		fmt.Fprintf(w, "%s has not been moved or rolled back.\n", name)
		return nil
	}
	rows := [][]string{{"CHANGE", "AT", "STAGE", "BY", "REASON"}}
	for _, c := range changes {
		move, by := fmt.Sprintf("%s -> %s", c.From, c.Stage), c.By
		if c.Held {
			move += " (held)"
		}
		if c.Elsewhere {
			by += " (on a replica)"
		}
		rows = append(rows, []string{fmt.Sprint(c.ID), c.At.Local().Format(timeFormat), move, by, c.Reason})
	}
	printTable(w, "", rows)
	last := changes[len(changes)-1]
	for _, text := range last.Samples {
		var sample body.Sample
		if err := json.Unmarshal(text, &sample); err != nil {
			return err
		}
		fmt.Fprintf(w, "\n%s\n", printable(admin.DescribeCall(&sample)))
		rows = nil
		for _, d := range sample.Differences {
			rows = append(rows, []string{d.Path, d.Kind, "legacy: " + d.Legacy, "go: " + d.Go})
		}
		printTable(w, "  ", rows)
	}
	if last.Groups != nil && last.Samples == nil && len(changes) > 1 {
		fmt.Fprintf(w, "`graft history %s %d` shows the samples behind the last change.\n", name, last.ID)
	}
	return nil
}
