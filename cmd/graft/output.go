package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"graft/internal/admin"
)

const timeFormat = "2006-01-02 15:04:05"

func addJSON(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printChanges prints the outcome of a move or a rollback.
func printChanges(cmd *cobra.Command, changes *admin.Changes, asJSON bool) error {
	for _, warning := range changes.Warnings {
		cmd.PrintErrln("warning:", printable(warning))
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), changes)
	}
	for _, c := range changes.Migrations {
		held := ""
		if c.Held {
			held = ", held until `graft move`"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s -> %s%s\n", c.Name, c.From, c.Stage, held)
	}
	return nil
}

// printTable prints rows in aligned columns.
func printTable(w io.Writer, indent string, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		fmt.Fprintln(table, indent+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = table.Flush()
}

// printable escapes what a terminal would act on, since much of what is printed came from clients and servers.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// count returns a number with its noun, as in "1 cause" or "3 causes".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		if strings.HasSuffix(noun, "ch") {
			noun += "e"
		}
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
