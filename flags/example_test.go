package flags_test

import (
	"context"
	"fmt"
	"log"

	"graft/flags"
)

func Example() {
	// The datafile could as well be a URL. Leave Cache empty to start on the last good one when it cannot be had.
	client, err := flags.Open(context.Background(), flags.Config{Datafile: "testdata/flags.yaml", Cache: "off"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	user := flags.User{ID: "bob", Attributes: []flags.Attribute{flags.String("country", "NO"), flags.Number("age", 33)}}
	if d := client.Decide("greeting", user); d.Enabled {
		fmt.Println(d.Variable("text").Text, d.Variable("limit").Int(), d.Rule)
	}
	if err := client.Track("bought", user, map[string]any{"revenue": 1200}); err != nil {
		log.Print(err)
	}
	// Output: hei 10 nordic-adults
}

// Decisions on one Datafile are consistent with each other, even if a client swaps in another meanwhile.
func ExampleDatafile_Flags() {
	datafile, err := flags.Parse([]byte("flags: {dark_mode: on, old_search: off, new_checkout: 25%}"))
	if err != nil {
		log.Fatal(err)
	}
	for _, flag := range datafile.Flags() {
		d := datafile.Decide(flag, flags.User{ID: "ann"})
		fmt.Println(flag, d.Enabled, d.Reason)
	}
	// Output:
	// dark_mode true everyone
	// new_checkout true split
	// old_search false everyone
}

func ExampleDatafile_Explain() {
	datafile, err := flags.Parse([]byte(`
flags:
  wine_list:
    rules:
      - {name: adults, when: {age: {ge: 18}}}
`))
	if err != nil {
		log.Fatal(err)
	}
	_, steps := datafile.Explain("wine_list", flags.User{ID: "ann", Attributes: []flags.Attribute{flags.Text("age", "17")}})
	for _, step := range steps {
		fmt.Println(step)
	}
	// Output:
	// rule "adults": age ge 18: false (the user has "17")
	// rule "adults": the user is not in the audience
	// rule "default": gives variation "off"
}
