package optimizely

// What decoding takes at its peak, in bytes. tests/limits tries these under a real cap.
const (
	perObject = 340
	perValue  = 30
	perByte   = 2
	// Past its first few values, a list or an object is copied as it grows. Each value then costs perGrown more. In the second
	// decoding, each object may be a rule, and the copies of a list of those are too large to count on the collector for.
	few, perGrown, perGrownRule = 8, 60, 1300
	// maxNesting is encoding/json's own limit.
	maxNesting = 10_000
)

// About how many bytes are kept for a rule or a flag, for a condition, for a copy of a variable, and for a share or a reference.
const perRule, perCondition, perVariable, perShare = 600, 200, 48, 24

// Cost returns about the most memory that is in use while a JSON text is decoded, which Compile does twice. What follows
// that is metered.
func Cost(text []byte) int64 {
	var loose, typed int64
	quoted, commas := false, []int{0} // in each list or object that is open
	for i := 0; i < len(text) && len(commas) <= maxNesting+1; i++ {
		switch b, last := text[i], len(commas)-1; {
		case b == '"':
			quoted = !quoted
		case b == '\\':
			i++
		case quoted:
		case b == '{':
			if commas[last] >= few {
				typed += perGrownRule
			}
			loose, commas = loose+perObject, append(commas, 0)
		case b == '[':
			loose, commas = loose+perValue, append(commas, 0)
		case b == '}' || b == ']':
			commas = commas[:max(last, 1)]
		case b == ',':
			if commas[last]++; commas[last] >= few {
				loose += perGrown
			}
			loose += perValue
		}
	}
	return max(loose, typed) + int64(len(text))*perByte
}
