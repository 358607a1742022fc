package body

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"graft/internal/body/view"
	"graft/internal/compare"
	"graft/internal/message"
)

// maxNamed is the longest body that is read with a schema, which takes hundreds of bytes for each message in it.
const maxNamed = 256 << 10

// Schema has the types of protobuf bodies. It is immutable, and nil has none.
type Schema struct {
	files       *protoregistry.Files
	fingerprint string
}

// ParseSchema reads a FileDescriptorSet.
func ParseSchema(data []byte) (*Schema, error) {
	const how = "make one with protoc --include_imports --descriptor_set_out=FILE"
	var set descriptorpb.FileDescriptorSet
	if proto.Unmarshal(data, &set) != nil || len(set.File) == 0 {
		return nil, errors.New("not a descriptor set: " + how)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, how)
	}
	return &Schema{files, fmt.Sprintf("%.8x", sha256.Sum256(data))}, nil
}

// Fingerprint changes when the schema does, and is "" for none.
func (s *Schema) Fingerprint() string {
	if s == nil {
		return ""
	}
	return s.fingerprint
}

// message returns the type of a body, or nil. It is named in the body's Content-Type, or else follows from a path that
// ends in /package.Service/Method, as those of gRPC, Connect and Twirp do.
func (s *Schema) message(format Format, r *message.Request, h message.Header, isRequest bool) protoreflect.MessageDescriptor {
	if s == nil || !format.numbered() {
		return nil
	}
	_, parameters, _ := mime.ParseMediaType(string(h.Get("Content-Type")))
	for _, key := range [...]string{"messagetype", "proto"} {
		found, _ := s.files.FindDescriptorByName(protoreflect.FullName(parameters[key]))
		if m, ok := found.(protoreflect.MessageDescriptor); ok {
			return m
		}
	}
	segments := strings.Split(string(r.Path()), "/")
	found, _ := s.files.FindDescriptorByName(protoreflect.FullName(strings.Join(segments[max(0, len(segments)-2):], ".")))
	method, ok := found.(protoreflect.MethodDescriptor)
	switch {
	case !ok:
		return nil
	case isRequest:
		return method.Input()
	}
	return method.Output()
}

// unknownKey is the member of a named view that lists the fields that the schema lacks, by where they are and by number.
const unknownKey = "#unknown"

// readNamed makes the view of a protobuf body with its schema.
func (c *content) readNamed() bool {
	if len(c.data) > maxNamed {
		return false
	}
	var out bytes.Buffer
	if c.format == Protobuf {
		ok := c.writeNamed(&out, c.data)
		c.view.JSON = out.Bytes()
		return ok
	}
	out.WriteByte('[')
	for data := c.data; len(data) > 0; {
		if out.Len() > 1 {
			out.WriteByte(',')
		}
		flags, content, rest, ok := view.NextFrame(data)
		if data = rest; !ok || flags != 0 || !c.writeNamed(&out, content) || out.Len() > view.MaxView {
			return false
		}
	}
	c.view.JSON = append(out.Bytes(), ']')
	return true
}

func (c *content) writeNamed(out *bytes.Buffer, data []byte) bool {
	m := dynamicpb.NewMessage(c.message)
	if (proto.UnmarshalOptions{RecursionLimit: 64, AllowPartial: true}).Unmarshal(data, m) != nil {
		return false
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, AllowPartial: true, EmitDefaultValues: true}.Marshal(m)
	if err != nil || json.Compact(out, text) != nil {
		return false
	}
	var unknown [][]byte
	var numbered view.View
	err = protorange.Options{Stable: true}.Range(m, func(v protopath.Values) error {
		if last := v.Index(-1); last.Step.Kind() == protopath.UnknownAccessStep {
			if !numbered.Read(string(Protobuf), last.Value.Bytes()) {
				return errors.ErrUnsupported
			}
			at := compare.AppendQuoted(nil, []byte(v.Path[1:len(v.Path)-1].String()))
			unknown = append(unknown, fmt.Appendf(nil, `{"in":%s,"fields":%s}`, at, numbered.JSON))
		}
		return nil
	}, nil)
	if err != nil || unknown == nil {
		return err == nil
	}
	// A well-known type may be written as something other than an object.
	object, ok := bytes.CutSuffix(out.Bytes(), []byte("}"))
	if out.Truncate(len(object)); !bytes.HasSuffix(object, []byte("{")) {
		out.WriteByte(',')
	}
	fmt.Fprintf(out, "%q:[%s]}", unknownKey, bytes.Join(unknown, []byte(",")))
	return ok
}
