/* What a C kernel sees. docs/kernels.md has examples. */
#ifndef NPULAB_H
#define NPULAB_H

/* FP16 is for storage: it widens to float when read, and rounds when stored. */
typedef __fp16 npu_half;

typedef enum { NPU_F32, NPU_F16, NPU_F64, NPU_I32, NPU_I8, NPU_U8 } npu_type;

/* The part of a tensor that one call covers. It is dense and row-major. */
typedef struct {
  void *data;
  npu_type type;
  int rank;
  const int *dims;
  int count; /* the product of dims */
} npu_tensor;

typedef struct {
  int inputs, outputs;
  npu_tensor tensors[]; /* the inputs, then the outputs */
} npu_call;

/* NPU_KERNEL(add, "f16, f16 -> f16") { ... } defines a kernel. Its argument is named call. */
#define NPU_KERNEL(name, signature)              \
  const char npu_signature_##name[] = signature; \
  void name(const npu_call *call)

/* NPU_COST(add, 2); declares the cycles that a lane spends on an element, in place of counting. */
#define NPU_COST(name, cycles) const char npu_cost_##name[] = NPU_TEXT(cycles)
#define NPU_TEXT(x) #x

/* Stops the run, with the message and the caller's line. The sandbox replaces its calls. */
__attribute__((weak, noreturn, nodebug, nomerge)) void npu_fail(const char *message) { __builtin_trap(); }

/* With no lines of their own, these report their callers'. */
#define NPU_INLINE static inline __attribute__((always_inline, nodebug))

NPU_INLINE const npu_tensor *npu_input(const npu_call *call, int i) {
  if ((unsigned)i >= (unsigned)call->inputs) npu_fail("its signature has no such input");
  return &call->tensors[i];
}

NPU_INLINE const npu_tensor *npu_output(const npu_call *call, int i) {
  if ((unsigned)i >= (unsigned)call->outputs) npu_fail("its signature has no such output");
  return &call->tensors[call->inputs + i];
}

/* The elements of the first input, and so of every operand of an element-wise kernel. */
NPU_INLINE int npu_count(const npu_call *call) { return call->tensors[0].count; }

/* npu_input_f32(call, i), npu_output_f16(call, i) and so on give typed addresses. */
#define NPU_ACCESSORS(suffix, element, code)                                         \
  NPU_INLINE const element *npu_input_##suffix(const npu_call *call, int i) {        \
    if (npu_input(call, i)->type != code) npu_fail("that input is not " #suffix);    \
    return (const element *)npu_input(call, i)->data;                                \
  }                                                                                  \
  NPU_INLINE element *npu_output_##suffix(const npu_call *call, int i) {             \
    if (npu_output(call, i)->type != code) npu_fail("that output is not " #suffix);  \
    return (element *)npu_output(call, i)->data;                                     \
  }

NPU_ACCESSORS(f32, float, NPU_F32)
NPU_ACCESSORS(f16, npu_half, NPU_F16)
NPU_ACCESSORS(f64, double, NPU_F64)
NPU_ACCESSORS(i32, int, NPU_I32)
NPU_ACCESSORS(i8, signed char, NPU_I8)
NPU_ACCESSORS(u8, unsigned char, NPU_U8)

#endif
