// The special registers that a traced twin reads. Each read keeps its place among loads, stores and waits.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

#define TE_READ(name)                                                \
  TE_DEVICE u32 read_##name() {                                      \
    u32 word;                                                        \
    asm volatile("mov.u32 %0, %%" #name ";" : "=r"(word)::"memory"); \
    return word;                                                     \
  }
TE_READ(clock)
TE_READ(globaltimer_lo)
TE_READ(smid)
#undef TE_READ

}  // namespace te
