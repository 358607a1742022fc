package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"graft/internal/config"
)

func checkCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "check [-c FILE]",
		Short: "Validate a configuration",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(file)
			if err != nil {
				return err
			}
			if len(c.Routes) == 0 {
				cmd.PrintErrln("warning: there are no routes, so every request gets 404")
			}
			for _, opening := range c.Openings() {
				cmd.PrintErrln("warning:", opening)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s, %s\n", file,
				count(len(c.Upstreams), "upstream"), count(len(c.Routes), "route"), count(len(c.Migrations), "migration"))
			return nil
		},
	}
	addFile(cmd, &file)
	return cmd
}
