package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"graft/internal/config"
	"graft/internal/functions"
)

func checkCommand() *cobra.Command {
	var file, rules string
	cmd := &cobra.Command{
		Use:   "check [-c FILE] [--write-rules DIR]",
		Short: "Validate a configuration",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(file)
			if err != nil {
				return err
			}
			if len(c.Routes) == 0 && !onlyFunctions(c) {
				cmd.PrintErrln("warning: there are no routes, so every request gets 404")
			}
			for _, opening := range c.Openings() {
				cmd.PrintErrln("warning:", opening)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s, %s\n", file,
				count(len(c.Upstreams), "upstream"), count(len(c.Routes), "route"), count(len(c.Migrations), "migration"))
			if rules == "" {
				return nil
			}
			folder, err := functions.WriteRules(rules, c)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "wrote the compare rules of %s to %s\n", count(len(c.Migrations), "migration"), folder)
			}
			return err
		},
	}
	addFile(cmd, &file)
	cmd.Flags().StringVar(&rules, "write-rules", "", "write the compare rules to a `folder`, to be the GRAFT_DATA of tests that run with GRAFT_CUTOVER=check")
	return cmd
}

// onlyFunctions reports whether a configuration has migrations, and nothing that a request could go to.
func onlyFunctions(c *config.Config) bool { return len(c.Migrations) > 0 && len(c.Upstreams) == 0 }
