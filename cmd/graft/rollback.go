package main

import (
	"github.com/spf13/cobra"

	"graft/internal/config"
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
		var configured *config.Config
		if place.data == "" {
			configured, _ = config.Load(place.file) // the store alone will do
		}
		changes, err := client.Rollback(cmd.Context(), name, *why, configured)
		if err != nil {
			return err
		}
		return printChanges(cmd, changes, *asJSON)
	}
	return cmd
}
