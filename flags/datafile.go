package flags

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"graft/flags/internal/optimizely"
	"graft/flags/internal/rules"
	"graft/flags/internal/short"
	"graft/flags/internal/source"
	"graft/internal/yamltext"
)

// Datafile is one version of a set of flags. It never changes, so decisions made on it are consistent with each other.
// They record no impression.
type Datafile struct {
	set    *rules.Set
	flags  []string
	digest string
}

// Parse reads a datafile of either form, of up to 64 MiB. If the process has a memory limit, from GOMEMLIMIT or
// [runtime/debug.SetMemoryLimit], a datafile whose reading would not fit under it is an error.
func Parse(data []byte) (*Datafile, error) {
	if len(data) > source.MaxSize {
		return nil, fmt.Errorf("the datafile is over %d MiB", source.MaxSize>>20)
	}
	text, err := yamltext.Decode(data)
	if err != nil {
		return nil, err
	}
	// Telling the forms apart reads JSON, and the short form never costs less than Optimizely's.
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text) {
		if err := yamltext.Fits(optimizely.Cost(text)); err != nil {
			return nil, err
		}
	}
	compile := short.Compile
	if isOptimizely(text) {
		compile = optimizely.Compile
	}
	set, err := compile(text)
	if err != nil {
		return nil, err
	}
	return &Datafile{set, slices.Sorted(maps.Keys(set.Flags)), digest(data)}, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

var (
	optimizelyKey = regexp.MustCompile(`["'](featureFlags|projectId|accountId|experiments|rollouts|revision)["']\s*:|"version"\s*:\s*"4"`)
	flagsKey      = regexp.MustCompile(`(?m)^["']?flags["']?\s*:`)
)

// isOptimizely tells the forms apart. Broken JSON of Optimizely's counts, so that its error is not one about YAML.
func isOptimizely(text []byte) bool {
	var keys map[string]json.RawMessage
	if json.Unmarshal(text, &keys) == nil && len(keys) > 0 {
		return keys["flags"] == nil || keys["featureFlags"] != nil
	}
	return optimizelyKey.Match(text) && !flagsKey.Match(text)
}

// Decide returns what a user gets of a flag. An unknown flag is off, with the reason [NotFound].
func (d *Datafile) Decide(flag string, user User) Decision {
	return d.decide(flag, (*rules.User)(&user), nil)
}

// Explain is Decide, with the steps that led to the decision. They are for people to read, and their wording may change.
func (d *Datafile) Explain(flag string, user User) (Decision, []string) {
	var trace rules.Trace
	decision := d.decide(flag, (*rules.User)(&user), &trace)
	if decision.Reason == NotFound {
		return decision, []string{"the datafile has no flag " + strconv.Quote(flag)}
	}
	return decision, trace.Steps
}

func (d *Datafile) decide(flag string, user *rules.User, trace *rules.Trace) Decision {
	f := d.set.Flags[flag]
	if f == nil {
		return Decision{Reason: NotFound}
	}
	outcome, _ := d.set.Decide(f, user, trace)
	return decision(f, outcome)
}

// Experiment returns a user's variation in one of Optimizely's experiments, named by its own key and not a flag's. As
// in Optimizely's get_variation, holdouts do not apply and there are no variables.
func (d *Datafile) Experiment(key string, user User) Decision {
	r := d.set.Experiments[key]
	if r == nil {
		return Decision{Reason: NotFound}
	}
	return decision(nil, r.Run((*rules.User)(&user), nil))
}

// Flags returns the keys of the flags, sorted.
func (d *Datafile) Flags() []string { return slices.Clone(d.flags) }

// Warnings names the parts of an Optimizely datafile that need its servers, are unknown to this package or cannot work,
// and says what happens in their place.
func (d *Datafile) Warnings() []string { return slices.Clone(d.set.Warnings) }

// Digest returns hexadecimal digits that identify the datafile's bytes. It is the same in every process.
func (d *Datafile) Digest() string { return d.digest }
