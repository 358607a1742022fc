package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"graft/internal/admin"
)

func routesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes",
		Short: "List the endpoints seen in traffic, with the side that serves each and when legacy last did",
		Args:  arguments(0, 0),
	}
	place, asJSON := addPlace(cmd), addJSON(cmd)
	afresh := cmd.Flags().Bool("clear", false, "start the counts afresh")
	cmd.MarkFlagsMutuallyExclusive("json", "clear")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		method, w := http.MethodGet, cmd.OutOrStdout()
		if *afresh {
			method = http.MethodDelete
		}
		var routes admin.Routes
		switch err := place.call(method, admin.RoutesPath, nil, &routes); {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(w, routes)
		case *afresh:
			fmt.Fprintln(w, "routes: cleared")
		case len(routes.Endpoints) == 0:
			fmt.Fprintln(w, "No request has been served yet.")
		default:
			printRoutes(w, &routes)
		}
		return nil
	}
	return cmd
}

func printRoutes(w io.Writer, routes *admin.Routes) {
	share := func(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }
	rows := [][]string{{"ENDPOINT", "REQUESTS", "SHARE", "OF TIME", "SIDE", "MIGRATION", "LEGACY LAST"}}
	var left int
	var requests, spent float64
	for _, e := range routes.Endpoints {
		n, migration, last := fmt.Sprint(e.Requests), "-", "never"
		if e.Sampled {
			n = "~" + n
		}
		if e.Stage != nil {
			migration = fmt.Sprintf("%s at %s", e.Migration, e.Stage)
		}
		if !e.LegacyLast.IsZero() {
			last = e.LegacyLast.Local().Format(timeFormat)
		}
		if e.Side == "legacy" || e.Side == "both" {
			left, requests, spent = left+1, requests+e.RequestShare, spent+e.TimeShare
		}
		name := strings.TrimSpace(e.Method + " " + e.Host + e.Path)
		rows = append(rows, []string{name, n, share(e.RequestShare), share(e.TimeShare), e.Side, migration, last})
	}
	printTable(w, "", rows)
	fmt.Fprintf(w, "\nLeft to move: %d of %s, with %s of the requests and %s of the time since %s.\n",
		left, count(len(routes.Endpoints), "endpoint"), share(requests), share(spent), routes.Since.Local().Format(timeFormat))
	if routes.Sampled {
		fmt.Fprintln(w, "~ marks an estimate: a busy gateway counts a sample of its requests.")
	}
}
