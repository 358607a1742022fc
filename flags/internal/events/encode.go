package events

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/flags/internal/rules"
)

// Events are written by hand, straight into bytes: that keeps no part of the user, and allocates nothing.

// formatVersion is sent as the client's version.
const formatVersion = "1"

// appendHead begins a batch.
func appendHead(to []byte, p *rules.Project) []byte {
	to = field(to, `{"account_id":`, p.Account)
	to = field(to, `,"project_id":`, p.ID)
	to = field(to, `,"revision":`, p.Revision)
	to = strconv.AppendBool(append(to, `,"anonymize_ip":`...), p.AnonymizeIP)
	return append(to, `,"client_name":"graft","client_version":"`+formatVersion+`","enrich_decisions":true,"visitors":[`...)
}

const tail = "]}"

func field(to []byte, name, value string) []byte {
	return rules.AppendString(append(to, name...), value)
}

// appendImpression appends the visitor of a decision. flag is empty for an experiment that was named directly.
func appendImpression(to []byte, p *rules.Project, u *rules.User, flag string, o rules.Outcome) []byte {
	r, v := cmp.Or(o.Rule, &noRule), cmp.Or(o.Variation, &noVariation)
	kind, enabled := [...]string{rules.Rollout: "rollout", rules.Experiment: "feature-test", rules.Holdout: "holdout"}[r.Kind], v.Enabled
	if flag == "" {
		kind, enabled = "experiment", true
	}
	campaign := r.ID
	if r.Layer != "" && r.Kind != rules.Holdout {
		campaign = r.Layer
	}
	to = field(appendVisitor(to, p, u), `"decisions":[{"campaign_id":`, campaign)
	to = field(to, `,"experiment_id":`, r.ID)
	// Optimizely takes only digits here.
	if v.ID == "" || strings.Trim(v.ID, "0123456789") != "" {
		to = append(to, `,"variation_id":null`...)
	} else {
		to = field(to, `,"variation_id":`, v.ID)
	}
	to = field(to, `,"metadata":{"flag_key":`, flag)
	to = field(to, `,"rule_key":`, r.Key)
	to = field(to, `,"rule_type":`, kind)
	to = field(to, `,"variation_key":`, v.Key)
	to = strconv.AppendBool(append(to, `,"enabled":`...), enabled)
	return appendEvent(append(to, `}}],`...), campaign, "campaign_activated", nil)
}

var (
	noRule      rules.Rule
	noVariation rules.Variation
)

// appendVisitor opens a visitor and its one snapshot.
func appendVisitor(to []byte, p *rules.Project, u *rules.User) []byte {
	to = append(field(to, `{"visitor_id":`, u.ID), `,"attributes":[`...)
	add := func(to []byte, id string, a *rules.Attribute) []byte {
		start := len(to)
		if to[start-1] != '[' {
			to = append(to, ',')
		}
		to = field(field(to, `{"entity_id":`, id), `,"key":`, rules.Name(a))
		to, ok := rules.AppendValue(append(to, `,"type":"custom","value":`...), a)
		if !ok {
			return to[:start]
		}
		return append(to, '}')
	}
	for i := range u.Attributes {
		name := rules.Name(&u.Attributes[i])
		id := p.Attributes[name]
		if id == "" && strings.HasPrefix(name, "$opt_") {
			id = name
		}
		if id != "" && !slices.ContainsFunc(u.Attributes[i+1:], func(later rules.Attribute) bool { return rules.Name(&later) == name }) {
			to = add(to, id, &u.Attributes[i])
		}
	}
	if p.BotFiltering != nil {
		filtering := rules.Bool("$opt_bot_filtering", *p.BotFiltering)
		to = add(to, rules.Name(&filtering), &filtering)
	}
	return append(to, `],"snapshots":[{`...)
}

// appendEvent appends a snapshot's one event, with more fields already encoded, and closes the visitor.
func appendEvent(to []byte, id, key string, more []byte) []byte {
	to = field(field(to, `"events":[{"entity_id":`, id), `,"key":`, key)
	to = strconv.AppendInt(append(to, `,"timestamp":`...), time.Now().UnixMilli(), 10)
	to = append(appendUUID(append(to, `,"uuid":"`...)), '"')
	return append(append(to, more...), `}]}]}`...)
}

// appendUUID appends a version 4 UUID, by which the receiver drops an event that was sent twice.
func appendUUID(to []byte) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		to = append(hex.AppendEncode(to, part), '-')
	}
	return hex.AppendEncode(to, id[10:])
}

// EncodeTags returns the fields that an event's tags add to it. Optimizely's metrics are the tag "revenue" if it is an
// integer, and "value" if it is a number or reads as one.
func EncodeTags(tags map[string]any) ([]byte, error) {
	if len(tags) == 0 {
		return nil, nil
	}
	encoded, err := json.Marshal(tags)
	if err != nil {
		return nil, fmt.Errorf("the tags are not JSON: %w", err)
	}
	fields := append([]byte(`,"tags":`), encoded...)
	revenue, _ := json.Marshal(tags["revenue"])
	if _, err := strconv.ParseInt(string(revenue), 10, 64); err == nil {
		fields = append(append(fields, `,"revenue":`...), revenue...)
	}
	value, _ := json.Marshal(tags["value"])
	if n := rules.ParseNumber(strings.Trim(string(value), `" `)); !math.IsNaN(n) && !math.IsInf(n, 0) {
		fields = strconv.AppendFloat(append(fields, `,"value":`...), n, 'g', -1, 64)
	}
	return fields, nil
}
