package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"graft/internal/config"
	"graft/internal/functions"
)

func checkCommand() *cobra.Command {
	var file, rules string
	cmd := &cobra.Command{
		Use:   "check [-c FILE] [--write-rules DIR]",
		Short: "Validate a configuration, and its datafile of flags",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(file)
			if err != nil {
				return err
			}
			if err := checkDatafile(cmd, c); err != nil {
				return err
			}
			if len(c.Routes) == 0 && !onlyFunctions(c) {
				cmd.PrintErrln("warning: there are no routes, so every request gets 404")
			}
			for _, warning := range c.Warnings() {
				cmd.PrintErrln("warning:", warning)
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

// checkDatafile reads a datafile that is a path. A gateway would serve despite its faults, so this is where they show.
func checkDatafile(cmd *cobra.Command, c *config.Config) error {
	if c.Flags == nil {
		return nil
	}
	if c.Flags.IsURL() {
		cmd.PrintErrln("note: the datafile is a URL, and is not fetched: `graft flags eval --datafile URL` does that")
		return nil
	}
	datafile, err := readDatafile(cmd, c.Flags.Location)
	if err != nil {
		return fmt.Errorf("%s: the datafile %w", c.File, err)
	}
	var faults []error
	for _, m := range c.Migrations {
		if err := m.CheckFlag(datafile); err != nil {
			faults = append(faults, fmt.Errorf("%s: migration %q: %w", c.File, m.Name, err))
		}
	}
	return errors.Join(faults...)
}

// onlyFunctions reports whether a configuration has migrations, and nothing that a request could go to.
func onlyFunctions(c *config.Config) bool { return len(c.Migrations) > 0 && len(c.Upstreams) == 0 }
