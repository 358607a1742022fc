package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/stage"
)

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move NAME STAGE",
		Short: "Set a migration's stage: legacy, shadow, a share such as 25%, or done",
		Long: `Set a migration's stage: legacy, shadow, a share such as 25%, or done.

This clears a hold and starts the counts afresh. It warns if the evidence is against the move, and makes it anyway.`,
		Args: arguments(2, 2),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := stage.Parse(args[1]); err != nil {
			return wrongCall{err}
		}
		var changes admin.Changes
		if err := place.call(http.MethodPost, admin.Path(args[0], "move"), admin.Move{Stage: args[1]}, &changes); err != nil {
			return err
		}
		return printChanges(cmd, &changes, *asJSON)
	}
	return cmd
}
