// Package awkward has names that hosts reserve or that clash, and comments that look like code: */ #error escaped /*
//
// =cut
//
// die "escaped"; """; raise SystemExit("escaped") # \N{ \x \u12 C<open <b> ??/
//
//	=head1 indented
//	*/ #error escaped
//
// It ends with a backslash \
package awkward

import "context"

// These clash with each other, or with what hosts define.
const (
	MaxID   = 1 // */ #error escaped
	MaxId   = 2 // "
	Version = "1??/ \x00\xff"
	Begin   = 3
)

// Class has reserved words for fields. \
type Class struct {
	From, Int, Default, Errno int // =over
	Str                       string
	List                      []string
	Self                      bool
	Größe                     int
}

// Lambda is a method with a reserved name, and a parameter that hides the receiver's.
func (c Class) Lambda(self int) int { return c.From + self }

// Holder has a field, and Hide a parameter, that C would spell as it does their type.
type Holder struct{ AwkwardClass Class }

func Hide(awkwardClass Class) Class { return awkwardClass }

// GoError is not the binding's.
type GoError struct{ Code int }

// Import is special in Perl and in Python. """
func Import(class, in, _1, int64_t int) int { return class + in + _1 + int64_t }

// Print is one of Perl's own.
//
// =pod
func Print() string { return "print" }

// UserID clashes with UserId.
func UserID() int { return 1 }

// UserId clashes with UserID.
func UserId() int { return 2 }

// GraftMode is not the binding's.
func GraftMode() string { return "mine" }

// Hurry has parameters with the names of a context's.
func Hurry(_ context.Context, timeout, timeout_, context int) int {
	return timeout + timeout_ + context
}

// Über is not ASCII, and this turns text around: ‮
func Über() int { return 3 }
