// Thread-block clusters (sm_90): blocks that run at the same time and reach each other's shared memory.
#pragma once
#include "tileexplore/memory.cuh"
#include "tileexplore/tma.cuh"

namespace te {

// It hands on each mbarrier_init and no other write, which saves a fence of all memory.
TE_DEVICE void cluster_sync() {
  asm volatile("fence.mbarrier_init.release.cluster;\n\t"
               "barrier.cluster.arrive.relaxed;\n\t"
               "barrier.cluster.wait;" ::: "memory");
}

// Where the block of this rank has the byte that we have at `address`.
TE_DEVICE int cluster_map(u32 address, u32 rank) {
  int mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

TE_SPACE(cluster, "shared::cluster", u32, "r")

// Enough to say that reads have ended. It costs no fence, and so hands on no writes.
TE_DEVICE void cluster_arrive(u32 mapped) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mapped) : "memory");
}

// An arrival that hands a cluster_wait the earlier writes to this block's own shared memory.
// One for all memory would have to wait for an answer from L2.
TE_DEVICE void cluster_publish(u32 mapped) {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;\n\t"
               "mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];" ::"r"(mapped) : "memory");
}

TE_DEVICE void cluster_wait(u32 barrier, u32 parity) {
  asm volatile("{ .reg .pred done;\n"
               "again:\n\tmbarrier.try_wait.parity.relaxed.cluster.shared.b64 done, [%0], %1;\n"
               "\t@!done bra again; }\n\t"
               "fence.acquire.sync_restrict::shared::cluster.cluster;" ::"r"(barrier), "r"(parity) : "memory");
}

// A tma_load into each block whose rank is a set bit of `to`, which reports to each one's own barrier.
#define TE_TMA_MULTICAST(rank, coordinates, policy, ...)                                              \
  TE_TMA_HINTED("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"   \
                ".multicast::cluster", "[%0], [%1, {" coordinates "}], [%2], %3", policy,             \
                "r"(target), "l"(&map), "r"(barrier), "h"(to), __VA_ARGS__)

template <Eviction E = EvictNormal>
TE_DEVICE void tma_multicast(u32 target, const TensorMap& map, u32 barrier, u16 to, int x) {
  TE_TMA_MULTICAST("1d", "%4", "%5", "r"(x));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_multicast(u32 target, const TensorMap& map, u32 barrier, u16 to, int x, int y) {
  TE_TMA_MULTICAST("2d", "%4, %5", "%6", "r"(x), "r"(y));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_multicast(u32 target, const TensorMap& map, u32 barrier, u16 to, int x, int y, int z) {
  TE_TMA_MULTICAST("3d", "%4, %5, %6", "%7", "r"(x), "r"(y), "r"(z));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_multicast(u32 target, const TensorMap& map, u32 barrier, u16 to, int x, int y, int z, int u) {
  TE_TMA_MULTICAST("4d", "%4, %5, %6, %7", "%8", "r"(x), "r"(y), "r"(z), "r"(u));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_multicast(u32 target, const TensorMap& map, u32 barrier, u16 to, int x, int y, int z, int u,
                             int v) {
  TE_TMA_MULTICAST("5d", "%4, %5, %6, %7, %8", "%9", "r"(x), "r"(y), "r"(z), "r"(u), "r"(v));
}

}  // namespace te
