package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Print a link that opens the dashboard for the next hour",
		Args:  arguments(0, 0),
	}
	place := addPlace(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := place.client()
		if err != nil {
			return err
		}
		link, err := client.Link()
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), link)
		}
		return err
	}
	return cmd
}
