#include "textflag.h"

// func prefetch(mark *uint8, home *slot)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ mark+0(FP), AX
	MOVQ home+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 (BX)
	PREFETCHT0 64(BX)
	PREFETCHT0 128(BX)
	PREFETCHT0 192(BX)
	PREFETCHT0 256(BX)
	PREFETCHT0 320(BX)
	RET
