#include "textflag.h"
#include "stubs.h"

// A stub calls closures[i] as Go calls a func value, leaving the arguments
// where its own caller put them.
#define S1(i) MOVQ ·closures+(8*(i))(SB), DX; JMP (DX); PCALIGN $16

TEXT stubs<>(SB), NOSPLIT|NOFRAME, $0-0
	STUBS

TEXT ·firstStub(SB), NOSPLIT, $0-8
	LEAQ stubs<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
