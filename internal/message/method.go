package message

// IsRead reports whether a method is taken to have no effect, where nothing says otherwise. Methods are case-sensitive
// (RFC 9110, section 9.1).
func IsRead[T string | []byte](method T) bool {
	return string(method) == "GET" || string(method) == "HEAD" || string(method) == "OPTIONS"
}
