package body

import (
	"bytes"
	"unicode/utf8"

	"graft/internal/message"
)

// Format says how a body is read.
type Format string

// The formats of a body. One that is not valid in its format is read as text if it is readable, and else as bytes.
const (
	JSON     Format = "json"
	XML      Format = "xml"
	HTML     Format = "html"
	Form     Format = "form"
	Lines    Format = "jsonl"
	CBOR     Format = "cbor"
	Protobuf Format = "protobuf"
	GRPC     Format = "grpc"
	Plain    Format = "text"    // any other text, and an empty body
	Binary   Format = "binary"  // anything else
	Coded    Format = "coded"   // in a content coding that cannot be undone
	Corrupt  Format = "corrupt" // not what its content coding says
)

// readable reports whether the format is one of text.
func (f Format) readable() bool { return f == JSON || f == Plain || f == Lines || f.spanned() }

// viewed reports whether the format is compared through its view.
func (f Format) viewed() bool { return f == Lines || f == CBOR || f.spanned() || f.numbered() }

// spanned reports whether a view in the format says where its scalars came from.
func (f Format) spanned() bool { return f == XML || f == HTML || f == Form }

// numbered reports whether the format's fields have no names but in a schema.
func (f Format) numbered() bool { return f == Protobuf || f == GRPC }

// suffixes gives the format of a media type by how it ends.
var suffixes = [...]struct {
	suffix string
	format Format
}{
	{"/xml", XML}, {"+xml", XML}, {"/html", HTML}, {"/x-www-form-urlencoded", Form},
	{"ndjson", Lines}, {"/jsonl", Lines}, {"/x-jsonl", Lines}, {"jsonlines", Lines},
	{"/cbor", CBOR}, {"+cbor", CBOR},
	{"/grpc", GRPC}, {"/grpc+proto", GRPC}, {"/grpc-web", GRPC}, {"/grpc-web+proto", GRPC},
	{"protobuf", Protobuf}, {"/proto", Protobuf},
}

func formatOf(contentType, data []byte) Format {
	media, format := mediaType(contentType), JSON
	if !isJSON(media) {
		format = Binary
		if isText(media) || (len(media) == 0 || hasPrefixFold(media, "multipart/")) && utf8.Valid(data) {
			format = Plain
		}
		for _, s := range suffixes {
			if hasSuffixFold(media, s.suffix) {
				format = s.format
			}
		}
	}
	if format.readable() && bytes.IndexByte(data, 0) >= 0 {
		// This takes in UTF-16, in which no secret would be found.
		return Binary
	}
	return format
}

func mediaType(contentType []byte) []byte {
	media, _, _ := bytes.Cut(contentType, []byte(";"))
	return message.Trim(media)
}

func isJSON(media []byte) bool { return hasSuffixFold(media, "/json") || hasSuffixFold(media, "+json") }

func isText(media []byte) bool {
	for _, suffix := range [...]string{"javascript", "ecmascript", "yaml", "/toml", "/json-seq", "/graphql", "/sql"} {
		if hasSuffixFold(media, suffix) {
			return true
		}
	}
	return hasPrefixFold(media, "text/")
}
