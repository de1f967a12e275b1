/* Every source starts with this. */
#include <math.h>

/* These would write the global variable signgam. */
#define lgamma(x) lgamma_r((x), &(int){0})
#define lgammaf(x) lgammaf_r((x), &(int){0})
