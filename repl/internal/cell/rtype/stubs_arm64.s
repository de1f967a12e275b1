#include "textflag.h"
#include "stubs.h"

// A stub calls closures[i] as Go calls a func value, leaving the arguments
// where its own caller put them. It is four instructions long.
#define S1(i) MOVD ·closures+(8*(i))(SB), R26; MOVD (R26), R27; JMP (R27); PCALIGN $16

TEXT stubs<>(SB), NOSPLIT|NOFRAME, $0-0
	STUBS

TEXT ·firstStub(SB), NOSPLIT, $0-8
	MOVD $stubs<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
