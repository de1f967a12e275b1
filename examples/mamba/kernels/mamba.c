// The element-wise work of a Mamba block, in FP32.

float plus(float x, float y) { return x + y; }

float times(float x, float y) { return x * y; }

float inverse_root(float mean_square, float epsilon) { return 1 / sqrtf(mean_square + epsilon); }

static float silu(float x) { return x / (1 + expf(-x)); }

float biased_silu(float x, float bias) { return silu(x + bias); }

float gate(float y, float z) { return y * silu(z); }

// The length of a time step: softplus, in a form that cannot overflow.
float step(float x, float bias) { return fmaxf(x + bias, 0) + log1pf(expf(-fabsf(x + bias))); }

// How much of the state a step keeps.
float decay(float a_log, float dt) { return expf(-expf(a_log) * dt); }
