// Barriers in shared memory, which count arrivals and, from sm_90 on, the bytes that TMA delivers.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

TE_DEVICE void mbarrier_init(u32 barrier, u32 count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

TE_DEVICE void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TE_DEVICE void mbarrier_arrive(u32 barrier, u32 expected_bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(expected_bytes)
               : "memory");
}

// The arrival is made when this thread's earlier cp.async copies have landed.
TE_DEVICE void mbarrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

#if __CUDA_ARCH__ >= 900
#define TE_MBARRIER_POLL "mbarrier.try_wait"  // it can sleep
#else
#define TE_MBARRIER_POLL "mbarrier.test_wait"
#endif

// The loop is in PTX so that the compiler sees straight code. The braces keep its label private.
TE_DEVICE void mbarrier_wait(u32 barrier, u32 parity) {
  asm volatile("{ .reg .pred done;\n"
               "again:\n\t" TE_MBARRIER_POLL ".parity.shared.b64 done, [%0], %1;\n"
               "\t@!done bra again; }" ::"r"(barrier), "r"(parity) : "memory");
}

}  // namespace te
