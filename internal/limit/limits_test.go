//go:build bulk

package limit

import "testing"

func TestAHundredThousandAttemptsFitInMemory(t *testing.T) { wantRoomInMemory(t, 100_000) }
