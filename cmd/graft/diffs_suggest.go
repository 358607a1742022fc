package main

import (
	"fmt"
	"io"

	"graft/internal/admin"
)

// printSuggestions prints YAML, so that it can be pasted into a migration as it is.
func printSuggestions(w io.Writer, diffs *admin.Diffs) {
	if len(diffs.Suggestions) == 0 {
		fmt.Fprintf(w, "# %s: no field has been found to be noise under the rules in force.\n", diffs.Migration)
		return
	}
	fmt.Fprintf(w, "# Legacy itself changes these fields. Add to migration %s the rules that you agree with.\ncompare:\n", diffs.Migration)
	for _, s := range diffs.Suggestions {
		fmt.Fprintf(w, "  # Changed in %d of %d tries, on %s.\n", s.Changed, s.Asked, firstFew(s.Endpoints))
		if s.Rule.As == "ignored" {
			fmt.Fprintln(w, "  # No narrower rule fits. This one also hides a field that is missing or of another type.")
		}
		if s.Beyond > 0 {
			fmt.Fprintf(w, "  # Go's value was unlike any of legacy's %s.\n", count(s.Beyond, "time"))
		}
		if s.Hides != nil {
			fmt.Fprintf(w, "  # It may hide a fault on %s: give that a route of its own, and add `when`.\n", firstFew(s.Hides))
		}
		fmt.Fprintf(w, "  - %s\n", s.Rule.YAML())
	}
}
