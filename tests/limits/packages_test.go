//go:build bulk

package limits

import (
	"path/filepath"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// inPackages are the tests of limits that no user can reach in a test's time, or see from outside.
var inPackages = map[string][]string{
	"internal/accesslog": {"TestLinesStayWholeInASharedPipe"},
	"internal/bind/rt":   {"TestChannelsHaveALimit"},
	"internal/gateway":   {"TestFirstRequestsOfTheirKindHaveALimit"},
	"internal/limit":     {"TestAHundredThousandAttemptsFitInMemory", "TestMillionsOfKeysAllocBoundedMemory"},
	"internal/migration": {"TestEvidenceOfReplicasThatAreGoneHasALimit", "TestCausesThatAreTriedHaveALimit", "TestSeriesIsBounded"},
	"internal/store":     {"TestTheTrailDropsItsOldestPastItsLimits"},
}

func TestPackages(t *testing.T) {
	for folder, tests := range inPackages {
		t.Run(folder, func(t *testing.T) {
			r, source := newRig(t, usualCap), filepath.Join(testrig.Root(t), folder)
			build(t, source, "go", "test", "-c", "-trimpath", "-tags=bulk", "-vet=off", "-o", r.path("test"))
			cmd := r.command(r.path("test"), "-test.v", "-test.run", "^("+strings.Join(tests, "|")+")$")
			cmd.Dir = source
			output := outcome(cmd)
			for _, test := range tests {
				if !strings.HasPrefix(output, "exit 0") || !strings.Contains(output, "--- PASS: "+test+" ") {
					t.Fatalf("%s has not passed:\n%.3000s", test, output)
				}
			}
		})
	}
}
