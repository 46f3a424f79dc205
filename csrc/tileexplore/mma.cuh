// One warp's matrix instructions: 8x8 matrices to and from shared memory, and the m16n8 products.
#pragma once
#include "tileexplore/half.cuh"

namespace te {

#define TE_LDMATRIX(form)                                                                             \
  if constexpr (Count == 1)                                                                           \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" form ".shared.b16 {%0}, [%1];"                       \
                 : "=r"(w[0]) : "r"(row) : "memory");                                                 \
  else if constexpr (Count == 2)                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];"                   \
                 : "=r"(w[0]), "=r"(w[1]) : "r"(row) : "memory");                                     \
  else                                                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"           \
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(row) : "memory")

#define TE_STMATRIX(form)                                                                             \
  if constexpr (Count == 1)                                                                           \
    asm volatile("stmatrix.sync.aligned.m8n8.x1" form ".shared.b16 [%0], {%1};"                       \
                 ::"r"(row), "r"(w[0]) : "memory");                                                   \
  else if constexpr (Count == 2)                                                                      \
    asm volatile("stmatrix.sync.aligned.m8n8.x2" form ".shared.b16 [%0], {%1, %2};"                   \
                 ::"r"(row), "r"(w[0]), "r"(w[1]) : "memory");                                        \
  else                                                                                                \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1, %2, %3, %4};"           \
                 ::"r"(row), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory")

template <int Count, class T> TE_DEVICE void ldmatrix(T* data, u32 row) {
  u32* w = words(data);
  TE_LDMATRIX("");
}

template <int Count, class T> TE_DEVICE void ldmatrix_trans(T* data, u32 row) {
  u32* w = words(data);
  TE_LDMATRIX(".trans");
}

template <int Count, class T> TE_DEVICE void stmatrix(u32 row, const T* data) {
  const u32* w = words(data);
  TE_STMATRIX("");
}

template <int Count, class T> TE_DEVICE void stmatrix_trans(u32 row, const T* data) {
  const u32* w = words(data);
  TE_STMATRIX(".trans");
}

#define TE_MMA(depth, T, Acc, types, kind)                                                            \
  TE_DEVICE void mma_m16n8k##depth(Acc* acc, const T* a, const T* b) {                                \
    const u32 *x = words(a), *y = words(b);                                                           \
    asm volatile("mma.sync.aligned.m16n8k" #depth ".row.col." types " "                               \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                    \
                 : kind(acc[0]), kind(acc[1]), kind(acc[2]), kind(acc[3])                             \
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));                 \
  }

TE_MMA(16, f16, float, "f32.f16.f16.f32", "+f")
TE_MMA(16, bf16, float, "f32.bf16.bf16.f32", "+f")
TE_MMA(8, float, float, "f32.tf32.tf32.f32", "+f")
TE_MMA(32, i8, int, "s32.s8.s8.s32", "+r")
TE_MMA(32, u8, int, "s32.u8.u8.s32", "+r")

}  // namespace te
