#include "textflag.h"

// func transfer(call uintptr, fd int, p []byte, flags int) (n int, errno unix.Errno)
TEXT ·transfer(SB), NOSPLIT, $0-64
	MOVQ call+0(FP), AX
	MOVQ fd+8(FP), DI
	MOVQ p_base+16(FP), SI
	MOVQ p_len+24(FP), DX
	MOVQ flags+40(FP), R10
	XORL R8, R8
	XORL R9, R9
	SYSCALL
	TESTQ AX, AX
	JS   failed
	MOVQ AX, n+48(FP)
	MOVQ $0, errno+56(FP)
	RET

failed:
	NEGQ AX
	MOVQ $0, n+48(FP)
	MOVQ AX, errno+56(FP)
	RET
