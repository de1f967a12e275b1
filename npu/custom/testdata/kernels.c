#include <math.h>
#include <npulab.h>

float gelu_tanh(float x) {
  return 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
}

float gelu_erf(float x) { return 0.5f * x * (1 + erff(0.70710678f * x)); }

NPU_KERNEL(square16, "f16 -> f16") {
  const npu_half *x = npu_input_f16(call, 0);
  npu_half *y = npu_output_f16(call, 0);
  for (int i = 0; i < npu_count(call); i++) y[i] = x[i] * x[i];
}

NPU_KERNEL(add16, "f16, f16 -> f16") {
  const npu_half *x = npu_input_f16(call, 0), *y = npu_input_f16(call, 1);
  npu_half *sum = npu_output_f16(call, 0);
  for (int i = 0; i < npu_count(call); i++) sum[i] = x[i] + y[i];
}

NPU_KERNEL(scale_mixed, "f16, f32 -> f32") {
  for (int i = 0; i < npu_count(call); i++)
    npu_output_f32(call, 0)[i] = npu_input_f16(call, 0)[i] * npu_input_f32(call, 1)[i];
}

NPU_KERNEL(rmsnorm, "f32[n], f32[n] -> f32[n], f32[1]") {
  const float *x = npu_input_f32(call, 0), *gain = npu_input_f32(call, 1);
  int n = npu_count(call);
  float sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * x[i];
  float rms = sqrtf(sum / n + 1e-6f);
  for (int i = 0; i < n; i++) npu_output_f32(call, 0)[i] = x[i] / rms * gain[i];
  npu_output_f32(call, 1)[0] = rms;
}

NPU_COST(transposed, 2);
NPU_KERNEL(transposed, "f32[h,w] -> f32[w,h]") {
  const int *dims = npu_input(call, 0)->dims;
  for (int i = 0; i < dims[0]; i++)
    for (int j = 0; j < dims[1]; j++) npu_output_f32(call, 0)[j * dims[0] + i] = npu_input_f32(call, 0)[i * dims[1] + j];
}
