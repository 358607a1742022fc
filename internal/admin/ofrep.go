package admin

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"graft/flags"
)

// This file is the OpenFeature Remote Evaluation Protocol: service/openapi.yaml in github.com/open-feature/protocol.
// OpenFeature gives a key one value, so a flag's key says whether it is on, and FLAG.VARIABLE is one of its variables.

const (
	ofrepPath = "/ofrep/v1/evaluate/flags"
	// maxFlagKey bounds the search for the dot between a flag and its variable.
	maxFlagKey = 1024
)

// ofrepReasons keep to the specification's list. A disabled flag is not DISABLED, on which providers return the caller's
// default: that could be true, where every other reader of the datafile has the flag off.
var ofrepReasons = map[flags.Reason]string{
	flags.Everyone: "STATIC", flags.Disabled: "STATIC", flags.Targeted: "TARGETING_MATCH", flags.Forced: "TARGETING_MATCH",
	flags.Split: "SPLIT", flags.Holdout: "SPLIT", flags.NoMatch: "UNKNOWN", flags.Unsupported: "UNKNOWN",
}

// evaluation is the specification's success or, with details, its failure.
type evaluation struct {
	Key      string    `json:"key,omitempty"`
	Value    any       `json:"value,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Variant  *string   `json:"variant,omitempty"` // in every success, even if empty: without it, Python's provider returns the caller's default
	Metadata *metadata `json:"metadata,omitempty"`
	Code     string    `json:"errorCode,omitempty"`
	Details  string    `json:"errorDetails,omitempty"`

	status int
}

type metadata struct {
	Enabled bool         `json:"enabled"`
	Reason  flags.Reason `json:"reason"`
	Rule    string       `json:"rule,omitempty"`
}

func decided(key string, value any, d flags.Decision) *evaluation {
	return &evaluation{
		Key: key, Value: value, Reason: ofrepReasons[d.Reason], Variant: &d.Variation, Metadata: &metadata{d.Enabled, d.Reason, d.Rule},
		status: http.StatusOK,
	}
}

func decidedVariable(key string, v flags.Variable, d flags.Decision) *evaluation {
	if v.Type == "" {
		return &evaluation{Key: key, Code: "PARSE_ERROR", Details: "the datafile's value is not of the variable's type", status: http.StatusBadRequest}
	}
	return decided(key, v, d)
}

// addOFREP serves flags to whoever has a token that opens nothing else.
func (s *Server) addOFREP(mux *http.ServeMux, token string) {
	inner := http.NewServeMux()
	inner.Handle("POST "+ofrepPath, s.evaluating(evaluateAll))
	inner.Handle("POST "+ofrepPath+"/{key...}", s.evaluating(evaluateOne))
	bearer := authorize(token, ofrepTokenFile, http.MaxBytesHandler(inner, maxRequest))
	mux.HandleFunc("/ofrep/", func(w http.ResponseWriter, r *http.Request) {
		// Providers keep their connections, and a fleet of them must leave room for a rollback.
		if s.open.Load() > maxConnections/2 {
			w.Header().Set("Connection", "close")
		}
		if key := r.Header.Get("X-API-Key"); key != "" { // the specification's other scheme
			r.Header.Set("Authorization", "Bearer "+key)
		}
		bearer.ServeHTTP(w, r)
	})
}

func (s *Server) evaluating(evaluate func(http.ResponseWriter, *http.Request, *flags.Client, flags.User)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, failure := readContext(r.Body)
		client, _ := s.gateway.Flags()
		if failure == nil && client == nil {
			// The cause names paths and servers, which are not for the holders of this token.
			failure = &evaluation{Code: "GENERAL", Details: "the gateway has no datafile", status: http.StatusInternalServerError}
		}
		if failure != nil {
			failure.Key = r.PathValue("key")
			replyWith(w, failure.status, failure)
			return
		}
		evaluate(w, r, client, user)
	}
}

func readContext(body io.Reader) (user flags.User, failure *evaluation) {
	fail := func(code, details string) (flags.User, *evaluation) {
		return flags.User{}, &evaluation{Code: code, Details: details, status: http.StatusBadRequest}
	}
	var request struct {
		Context map[string]any `json:"context"`
	}
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	var tooLarge *http.MaxBytesError
	var mistyped *json.UnmarshalTypeError
	switch err := decoder.Decode(&request); {
	case errors.As(err, &tooLarge):
		return fail("INVALID_CONTEXT", fmt.Sprintf("the request is over %d MiB", maxRequest>>20))
	case errors.As(err, &mistyped):
		return fail("INVALID_CONTEXT", `the request must be {"context": {"targetingKey": ...}}`)
	case err != nil && !errors.Is(err, io.EOF):
		return fail("PARSE_ERROR", "the request is not JSON: "+err.Error())
	}
	id := request.Context["targetingKey"]
	if user.ID, _ = id.(string); id == nil || id == "" {
		return fail("TARGETING_KEY_MISSING", "the context needs a targetingKey, which is the user's id")
	} else if user.ID == "" {
		return fail("INVALID_CONTEXT", "targetingKey must be a string")
	}
	for name, value := range request.Context {
		user.Attributes = append(user.Attributes, flags.Any(name, value))
	}
	return user, nil
}

func evaluateOne(w http.ResponseWriter, r *http.Request, client *flags.Client, user flags.User) {
	key := r.PathValue("key")
	e := &evaluation{Key: key, Code: "FLAG_NOT_FOUND", Details: "the datafile has no such flag or FLAG.VARIABLE", status: http.StatusNotFound}
	flag, variable := splitKey(client.Datafile(), key)
	switch d := client.Decide(flag, user); {
	case d.Reason == flags.NotFound:
	case flag == key:
		e = decided(key, d.Enabled, d)
	default:
		e = decidedVariable(key, d.Variable(variable), d)
	}
	replyWith(w, e.status, e)
}

// splitKey returns the flag and the variable that a key names. Either may have dots, and the longest flag wins. A key that
// names nothing is returned as a flag.
func splitKey(datafile *flags.Datafile, key string) (flag, variable string) {
	if len(key) > maxFlagKey || datafile.Decide(key, flags.User{}).Reason != flags.NotFound {
		return key, ""
	}
	for dot := strings.LastIndexByte(key, '.'); dot > 0; dot = strings.LastIndexByte(key[:dot], '.') {
		if datafile.Decide(key[:dot], flags.User{}).Variable(key[dot+1:]).Name != "" {
			return key[:dot], key[dot+1:]
		}
	}
	return key, ""
}

// evaluateAll records no impression: a provider fetches every flag, whichever of them its user comes to see.
func evaluateAll(w http.ResponseWriter, r *http.Request, client *flags.Client, user flags.User) {
	datafile, all := client.Datafile(), []*evaluation{}
	for _, flag := range datafile.Flags() {
		d := datafile.Decide(flag, user)
		all = append(all, decided(flag, d.Enabled, d))
		for v := range d.Variables() {
			key := flag + "." + v.Name
			if owner, _ := splitKey(datafile, key); owner == flag {
				all = append(all, decidedVariable(key, v, d))
			}
		}
	}
	var answer bytes.Buffer
	_ = json.NewEncoder(&answer).Encode(map[string]any{"flags": all}) // a variable is valid JSON, or has no type
	// The tag is of the answer and not the datafile, since a provider keeps it when its context changes.
	sum := sha256.Sum256(answer.Bytes())
	tag := fmt.Sprintf(`"%x"`, sum[:16])
	w.Header().Set("ETag", tag)
	if strings.Contains(strings.Join(r.Header.Values("If-None-Match"), ","), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	setJSON(w)
	_, _ = answer.WriteTo(w)
}
