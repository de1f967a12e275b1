/* The C library's assert prints, which a kernel cannot. */
#include <npulab.h>

#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : npu_fail("assert(" #condition ")"))
#endif

#ifndef static_assert
#define static_assert _Static_assert
#endif
