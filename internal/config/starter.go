package config

import _ "embed" // the two files

// SchemaFile is the name by which Starter points editors to Schema.
const SchemaFile = "graft.schema.json"

var (
	// Starter is a valid configuration that explains itself.
	//go:embed starter.yaml
	Starter []byte

	// Schema is the JSON Schema of a configuration. It is for editors alone, and a test holds it to the decoder.
	//go:embed graft.schema.json
	Schema []byte
)
