// Package rules is what both forms of datafile compile to, and the one evaluator of it. Nothing here changes once it
// is built. Where Optimizely's SDKs differ from each other, the evaluator follows the one for Python.
package rules

// Buckets is how many equal parts users are hashed into.
const Buckets = 10000

// Set is a compiled datafile.
type Set struct {
	Flags       map[string]*Flag
	Experiments map[string]*Rule // by key, for callers that name an experiment and not a flag
	Holdouts    []*Rule          // those that cover every flag
	Warnings    []string
	Project     Project
}

// Project is what events say of the datafile that they came from.
type Project struct {
	Account, ID, Revision string
	AnonymizeIP           bool
	BotFiltering          *bool
	AllDecisions          bool              // rollouts make impressions too, and so does the lack of a rule
	Attributes            map[string]string // name to id; no other attribute is sent
	Events                map[string]string // key to id; nil admits any key, as its own id
}

// Flag is one flag and its rules, in the order in which they are tried.
type Flag struct {
	Disabled    bool
	Experiments []*Rule
	Rollout     []*Rule
	Defaults    []Variable
	// Values holds the variables of each variation that changes any. It is the flag's, since flags can share a rule.
	Values map[*Variation][]Variable
}

// Kind is a rule's place in the order of a decision.
type Kind uint8

// The kinds of rule.
const (
	Rollout Kind = iota
	Experiment
	Holdout
)

// Rule gives a variation to a share of an audience.
type Rule struct {
	Kind     Kind
	Key      string
	ID       string // salts the bucket
	Layer    string
	Audience *Condition // nil is everyone
	Ranges   []Range

	// Only a rule that is tried as an experiment heeds these.
	Stopped bool
	Forced  map[string]*Variation // by user id
	Group   *Group

	Holdouts []*Rule // those that cover only some rules, this among them
	Delivery bool    // an experiment that is a targeted delivery
	Spares   bool    // a holdout that leaves targeted deliveries and rollouts running
	Bandit   int     // in the buckets below this, only Optimizely's servers know the variation
}

// Range gives a variation, or nil for none, to the buckets below End that no earlier range took.
type Range struct {
	End       int
	Variation *Variation
}

// Group is an experiment's view of a group whose experiments exclude each other.
type Group struct {
	ID     string
	Ranges []GroupRange
}

// GroupRange says whether the buckets below End that no earlier range took are the experiment's.
type GroupRange struct {
	End int
	Own bool
}

// Variation is one outcome of a rule.
type Variation struct {
	ID, Key string
	Enabled bool
}

// Variable is a typed value in canonical text, which is also JSON for every type but string.
type Variable struct {
	Name, Type, Text string
}

// The types of variable. A value that is not of its declared type has none.
const (
	TypeString  = "string"
	TypeBoolean = "boolean"
	TypeInteger = "integer"
	TypeDouble  = "double"
	TypeJSON    = "json"
)
