package rt

import "encoding/json"

// ReportVersion numbers what a watcher and a gateway say to each other. They may be of different releases, so these types
// only ever gain fields.
const ReportVersion = 1

// MaxReport is the longest line, in either direction.
const MaxReport = 64 << 20

// Report is a line from a watcher to the gateway. One of its fields is set.
type Report struct {
	Hello    *Hello    `json:"hello,omitempty"`
	Declared *Declared `json:"declared,omitempty"`
	Call     *Trial    `json:"call,omitempty"`
	Counts   *Counts   `json:"counts,omitempty"`
	Reran    *Reran    `json:"reran,omitempty"`
}

// Hello is the first line.
type Hello struct {
	Version int `json:"version"`
	// Build differs between builds of the Go side.
	Build string `json:"build"`
}

// Declared names a function that is being cut over. It comes before any other line with its ID, on each connection.
type Declared struct {
	ID        int    `json:"id"`
	Migration string `json:"migration"`
	Function  string `json:"function"` // as in pricing.TotalPrice
	Writes    bool   `json:"writes,omitempty"`
}

// Reasons for which a call without effect was not compared.
const (
	SkipNotSampled = "not_sampled"
	SkipQueueFull  = "queue_full"
	SkipTooLarge   = "too_large"
	SkipGoFailed   = "go_failed"
	SkipGoBusy     = "go_busy" // as many calls hang as may be in flight
)

// Trial is one call.
type Trial struct {
	ID     int    `json:"id"`
	Period uint32 `json:"period"`
	// Key is the start of the caller's key, or empty.
	Key []byte `json:"key,omitempty"`
	// GoAnswered means that the caller got Go's answer, and FellBack that it got legacy's because Go had failed.
	GoAnswered bool `json:"go_answered,omitempty"`
	FellBack   bool `json:"fell_back,omitempty"`
	// Skipped is why a call without effect was not compared.
	Skipped string `json:"skipped,omitempty"`
	// Legacy and Go are nil for a side that did not run.
	Legacy *Answer `json:"legacy,omitempty"`
	Go     *Answer `json:"go,omitempty"`
	// Same means that both gave the very same answer. Arguments and results are then left out, as when it was skipped.
	Same bool `json:"same,omitempty"`
	// Subject is equal for calls with equal arguments.
	Subject uint32 `json:"subject,omitempty"`
	// Arguments is an object with a member for each parameter.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Form is what a Rerun needs in order to give Go's answer as this caller would have seen it.
	Form Form `json:"form,omitzero"`
}

// Form is how a caller sees Go's answer.
type Form struct {
	// View is "" for all results, "first" for the first, "count" for a list's length, and "none".
	View string `json:"view,omitempty"`
	// Raises has the host's exception for each of Go's errors, a line each as NAME=CLASS, with * for any other.
	Raises string `json:"raises,omitempty"`
	// Textless means that legacy's failures have no text, as in C.
	Textless bool `json:"textless,omitempty"`
}

// Answer is what one side made of a call. At most one of the fields after Took is set.
type Answer struct {
	// Took is in nanoseconds. Go's includes the crossing.
	Took int64 `json:"took"`
	// Result is the value, or an array of several. Bytes are in base64, and long ones are their length and SHA-256.
	Result    json.RawMessage `json:"result,omitempty"`
	Exception *Exception      `json:"exception,omitempty"`
	// Unfit says why legacy's result, or on Go's side the arguments, do not fit Go's types.
	Unfit string `json:"unfit,omitempty"`
	// Failed says how Go panicked, crashed or hung.
	Failed string `json:"failed,omitempty"`
}

// Exception is an answer too. Its fields are empty if the call was not compared.
type Exception struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// Counts is the calls since the last such line of which there is no Trial, because callers had no room to leave one.
type Counts struct {
	ID         int   `json:"id"`
	Calls      int64 `json:"calls"`
	GoAnswered bool  `json:"go_answered,omitempty"`
	// Skipped is empty for a function that writes.
	Skipped string `json:"skipped,omitempty"`
}

// Rerun is a line from the gateway, which asks for Go's answer to stored arguments.
type Rerun struct {
	Number    int             `json:"number"`
	ID        int             `json:"id"`
	Arguments json.RawMessage `json:"arguments"`
	Form      Form            `json:"form,omitzero"`
}

// Reran answers a Rerun. A function that writes is never run.
type Reran struct {
	Number int    `json:"number"`
	Go     Answer `json:"go"`
}
