package main

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"graft/internal/admin"
)

func lockoutsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lockouts [--lift NAME]",
		Short: "List the accounts and addresses with too many failed logins, or lift a lockout",
		Args:  arguments(0, 0),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	name := cmd.Flags().String("lift", "", "forget the failed logins of the account or address with this `name`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var list admin.Lockouts
		lifting, out := *name != "", cmd.OutOrStdout()
		if lifting {
			err = place.call(http.MethodPost, admin.LiftPath, admin.Lift{Name: *name}, &list)
		} else {
			err = place.call(http.MethodGet, admin.LockoutsPath, nil, &list)
		}
		switch {
		case err != nil:
			return err
		case lifting && len(list.Lockouts) == 0:
			return fmt.Errorf("%q has no failed logins", *name)
		case *asJSON:
			return printJSON(out, list)
		case len(list.Lockouts) == 0:
			fmt.Fprintln(out, "No one is locked out.")
			return nil
		}
		rows := [][]string{{"KIND", "NAME", "HOST", "LOCKED FOR"}}
		for _, l := range list.Lockouts {
			left := "lifted"
			if !lifting {
				left = max(time.Until(l.Until).Round(time.Second), time.Second).String()
			}
			rows = append(rows, []string{l.Kind, l.Name, cmp.Or(l.Host, "any"), left})
		}
		printTable(out, "", rows)
		return nil
	}
	return cmd
}
