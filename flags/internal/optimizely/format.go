package optimizely

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// These types are the parts of a datafile that are read.

type datafile struct {
	AccountID         string     `json:"accountId"`
	ProjectID         string     `json:"projectId"`
	Revision          string     `json:"revision"`
	AnonymizeIP       bool       `json:"anonymizeIP"`
	SendFlagDecisions bool       `json:"sendFlagDecisions"`
	BotFiltering      *bool      `json:"botFiltering"`
	FeatureFlags      []flag     `json:"featureFlags"`
	Experiments       []rule     `json:"experiments"`
	Rollouts          []rollout  `json:"rollouts"`
	Groups            []group    `json:"groups"`
	Holdouts          []rule     `json:"holdouts"`
	LocalHoldouts     []rule     `json:"localHoldouts"`
	Audiences         []audience `json:"audiences"`
	TypedAudiences    []audience `json:"typedAudiences"`
	Attributes        []named    `json:"attributes"`
	Events            []named    `json:"events"`
}

type flag struct {
	Key           string     `json:"key"`
	RolloutID     string     `json:"rolloutId"`
	ExperimentIDs []string   `json:"experimentIds"`
	Variables     []variable `json:"variables"`
}

type variable struct {
	ID           string `json:"id"`
	Key          string `json:"key"`
	Type         string `json:"type"`
	SubType      string `json:"subType"`
	DefaultValue string `json:"defaultValue"`
}

type rollout struct {
	ID          string `json:"id"`
	Experiments []rule `json:"experiments"`
}

type group struct {
	ID                string       `json:"id"`
	Policy            string       `json:"policy"`
	Experiments       []rule       `json:"experiments"`
	TrafficAllocation []allocation `json:"trafficAllocation"`
}

type rule struct {
	ID                        string            `json:"id"`
	Key                       string            `json:"key"`
	Status                    string            `json:"status"`
	LayerID                   string            `json:"layerId"`
	Type                      string            `json:"type"`
	AudienceIDs               any               `json:"audienceIds"`
	AudienceConditions        any               `json:"audienceConditions"`
	ForcedVariations          map[string]string `json:"forcedVariations"`
	Variations                []variation       `json:"variations"`
	TrafficAllocation         []allocation      `json:"trafficAllocation"`
	CMAB                      *bandit           `json:"cmab"`
	IncludedRules             []string          `json:"includedRules"`
	ExcludeTargetedDeliveries bool              `json:"excludeTargetedDeliveries"`
}

type variation struct {
	ID             string  `json:"id"`
	Key            string  `json:"key"`
	FeatureEnabled bool    `json:"featureEnabled"`
	Variables      []value `json:"variables"`
}

type allocation struct {
	EntityID   string `json:"entityId"`
	EndOfRange *int   `json:"endOfRange"`
}

type audience struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Conditions any    `json:"conditions"`
}

type named struct {
	ID  string `json:"id"`
	Key string `json:"key"`
}

type value struct {
	ID    string `json:"id"`
	Value string `json:"value"`
}

type bandit struct {
	TrafficAllocation *int `json:"trafficAllocation"`
}

// Optimizely adds features without a new version, so a key outside these lists is reported.
var (
	datafileKeys = strings.Fields(`version accountId projectId revision sdkKey environmentKey region anonymizeIP sendFlagDecisions
		botFiltering featureFlags experiments rollouts groups holdouts localHoldouts audiences typedAudiences attributes events
		integrations variables`)
	ruleKeys = strings.Fields(`id key status layerId type audienceIds audienceConditions forcedVariations variations trafficAllocation
		cmab includedRules excludeTargetedDeliveries groupId groupPolicy`)
	ruleTypes = []string{"", "ab", "a/b", "mab", "cmab", "td", "fr"}
)

// decode reads text, which must be one JSON value, with numbers kept as they are written.
func decode(text []byte, to any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(to)
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		return fmt.Errorf("line %d: this is not JSON: %w", line(syntax.Offset), err)
	case errors.As(err, &mismatch):
		want := map[reflect.Kind]string{reflect.String: "a string", reflect.Bool: "true or false", reflect.Int: "a whole number",
			reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object"}[mismatch.Type.Kind()]
		return fmt.Errorf("line %d: %s must be %s, and is a JSON %s", line(mismatch.Offset), mismatch.Field, want, mismatch.Value)
	case err != nil:
		return fmt.Errorf("line %d: the JSON ends too early", line(int64(len(text))))
	}
	if rest := bytes.TrimSpace(text[decoder.InputOffset():]); len(rest) > 0 {
		return fmt.Errorf("line %d: there is more text after the JSON", line(int64(bytes.LastIndex(text, rest))))
	}
	return nil
}
