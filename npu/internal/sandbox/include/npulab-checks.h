/* What the compiler's checks call, in the checked build of a kernel. checks.go explains them. */
#define NPU_RUNTIME __attribute__((weak, nodebug, no_sanitize("address", "bounds")))

typedef __SIZE_TYPE__ npu_address;

NPU_RUNTIME void __asan_set_shadow_00(npu_address at, npu_address n) { __builtin_memset((void *)at, 0, n); }
#define NPU_POISON(code) \
  NPU_RUNTIME void __asan_set_shadow_##code(npu_address at, npu_address n) { __builtin_memset((void *)at, 0x##code, n); }
NPU_POISON(01) NPU_POISON(02) NPU_POISON(03) NPU_POISON(04) NPU_POISON(05) NPU_POISON(06) NPU_POISON(07)
NPU_POISON(f1) NPU_POISON(f2) NPU_POISON(f3) NPU_POISON(f5) NPU_POISON(f8)

#define NPU_SHADOW(address) (((address) >> 3) + NPU_SHADOW_OFFSET)

/* An array of variable length is aligned to 32 bytes, and has at least that many spare on each side. */
NPU_RUNTIME void __asan_alloca_poison(npu_address at, npu_address size) {
  __asan_set_shadow_f1(NPU_SHADOW(at - 32), 4);
  __asan_set_shadow_f3(NPU_SHADOW(at + size), 4);
  if (size % 8) *(char *)NPU_SHADOW(at + size) = size % 8;
}

NPU_RUNTIME void __asan_allocas_unpoison(npu_address top, npu_address bottom) {
  if (top && top < bottom) __asan_set_shadow_00(NPU_SHADOW(top), (bottom - top) / 8);
}

/* The sandbox checks every access in any case. */
NPU_RUNTIME void *__asan_memcpy(void *to, const void *from, npu_address n) { return __builtin_memcpy(to, from, n); }
NPU_RUNTIME void *__asan_memmove(void *to, const void *from, npu_address n) { return __builtin_memmove(to, from, n); }
NPU_RUNTIME void *__asan_memset(void *to, int byte, npu_address n) { return __builtin_memset(to, byte, n); }
NPU_RUNTIME void __asan_init(void) {}
NPU_RUNTIME void __asan_version_mismatch_check_v8(void) {}
NPU_RUNTIME void __asan_handle_no_return(void) {}

/* The sandbox reads or replaces the calls of these. */
NPU_RUNTIME void __asan_register_globals(npu_address list, npu_address n) {}
NPU_RUNTIME void __ubsan_handle_out_of_bounds_abort(void *site, npu_address index) { __builtin_trap(); }
