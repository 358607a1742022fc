package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/config"
	"graft/internal/functions"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME | --all",
		Short: "Give every caller legacy's answer again, and hold it so",
		Long: `Give every caller legacy's answer again, and hold it so until the next "graft move".

This works when no gateway is running, and when the file has a mistake in it.`,
		Args: arguments(0, 1),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	all := cmd.Flags().Bool("all", false, "roll back every migration")
	why := cmd.Flags().String("why", "", "the `reason`, which the status shows")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all == (len(args) == 1) {
			return wrongCallf("name one migration, or give --all")
		}
		name := ""
		if !*all {
			name = args[0]
		}
		client, err := place.client()
		if err != nil {
			return err
		}
		// Functions come first, since they need neither a gateway nor the store.
		lowered, unlowered := functions.RollBack(client.Data, name)
		var configured *config.Config
		if place.data == "" {
			configured, _ = config.Load(place.file) // the store alone will do
		}
		changes, err := client.Rollback(cmd.Context(), name, *why, configured)
		if lowered != nil && (err != nil || changes.Warnings != nil) {
			cmd.PrintErrf("Any function of %s is back at shadow already.\n", strings.Join(lowered, ", "))
		}
		if err != nil {
			return errors.Join(err, unlowered)
		}
		// With no warning a gateway has answered, and has told the functions itself.
		if err := printChanges(cmd, changes, *asJSON); err != nil || unlowered == nil || changes.Warnings == nil {
			return err
		}
		return fmt.Errorf("functions were not rolled back: %w", unlowered)
	}
	return cmd
}
