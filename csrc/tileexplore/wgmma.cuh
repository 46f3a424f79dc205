// What surrounds a warpgroup's matrix products (sm_90a). The products themselves name every accumulator
// register, so each kernel's source spells out just the shapes that it uses.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

// Emits nothing, but the compiler can move no read or write of these registers across it.
template <class T, int N> TE_DEVICE void pin(T (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N * sizeof(T) / 4; ++i) {
    if constexpr (same<T, float>) asm volatile("" : "+f"(registers[i])::"memory");
    else asm volatile("" : "+r"(words(registers)[i])::"memory");
  }
}

template <class... Arrays> TE_DEVICE void wgmma_fence(Arrays&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

TE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending, class... Arrays> TE_DEVICE void wgmma_wait(Arrays&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (pin(registers), ...);
}

template <int Count> TE_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count> TE_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace te
