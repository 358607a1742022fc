package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
)

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept NAME GROUP --why TEXT",
		Short: "Record a group's difference as known, so that it is no longer a mismatch",
		Args:  arguments(2, 2),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	why := cmd.Flags().String("why", "", "the `reason` that the difference is acceptable, for the record")
	undo := cmd.Flags().Bool("undo", false, "make the difference a mismatch again")
	cmd.MarkFlagsMutuallyExclusive("why", "undo")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		method, outcome := http.MethodPost, "accepted"
		if *undo {
			method, outcome = http.MethodDelete, "a mismatch again"
		} else if strings.TrimSpace(*why) == "" {
			return wrongCallf("say with --why what makes the difference acceptable")
		}
		var g admin.Group
		if err := place.call(method, admin.Path(args[0], "diffs", args[1], "accept"), admin.Accept{Why: *why}, &g); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), g)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s (%s, %s) is %s\n", args[0], g.ID, printable(g.Path), g.Kind, outcome)
		if a := g.Accepted; a != nil && a.Limited {
			fmt.Fprintf(cmd.OutOrStdout(), "It names no field, so this holds only on the %s where it has been seen: %s\nAccepting it again adds those where it shows later.\n",
				count(len(a.Endpoints), "endpoint"), firstFew(a.Endpoints))
		}
		return nil
	}
	return cmd
}
