// The tensor memory accelerator (sm_90): copies of a whole box between global and shared memory.
// Coordinates are in elements, contiguous axis first.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

// A CUtensorMap. The hardware reads it where the kernel's parameters lie.
struct alignas(64) TensorMap { u64 opaque[16]; };

TE_DEVICE void tma_prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// On sm_120, ptxas makes a call of a load that might be for another block. The plain form needs PTX 8.6.
#if __CUDA_ARCH__ >= 1000
#define TE_TMA_TARGET ".shared::cta"
#else
#define TE_TMA_TARGET ".shared::cluster"
#endif

// Which lines L2 drops when it needs room.
enum Eviction { EvictNormal, EvictFirst };

TE_DEVICE u64 evict_first_policy() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// `policy` is the number of the operand that follows the given ones.
#define TE_TMA_HINTED(instruction, operands, policy, ...)                                             \
  if constexpr (E == EvictFirst)                                                                      \
    asm volatile(instruction ".L2::cache_hint " operands ", " policy ";"                              \
                 ::__VA_ARGS__, "l"(evict_first_policy()) : "memory");                                \
  else                                                                                                \
    asm volatile(instruction " " operands ";" ::__VA_ARGS__ : "memory")

#define TE_TMA_LOAD(rank, coordinates, policy, ...)                                                   \
  TE_TMA_HINTED("cp.async.bulk.tensor." rank TE_TMA_TARGET ".global.mbarrier::complete_tx::bytes",    \
                "[%0], [%1, {" coordinates "}], [%2]", policy,                                        \
                "r"(target), "l"(&map), "r"(barrier), __VA_ARGS__)

template <Eviction E = EvictNormal>
TE_DEVICE void tma_load(u32 target, const TensorMap& map, u32 barrier, int x) {
  TE_TMA_LOAD("1d", "%3", "%4", "r"(x));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_load(u32 target, const TensorMap& map, u32 barrier, int x, int y) {
  TE_TMA_LOAD("2d", "%3, %4", "%5", "r"(x), "r"(y));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_load(u32 target, const TensorMap& map, u32 barrier, int x, int y, int z) {
  TE_TMA_LOAD("3d", "%3, %4, %5", "%6", "r"(x), "r"(y), "r"(z));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_load(u32 target, const TensorMap& map, u32 barrier, int x, int y, int z, int u) {
  TE_TMA_LOAD("4d", "%3, %4, %5, %6", "%7", "r"(x), "r"(y), "r"(z), "r"(u));
}
template <Eviction E = EvictNormal>
TE_DEVICE void tma_load(u32 target, const TensorMap& map, u32 barrier, int x, int y, int z, int u, int v) {
  TE_TMA_LOAD("5d", "%3, %4, %5, %6, %7", "%8", "r"(x), "r"(y), "r"(z), "r"(u), "r"(v));
}

#define TE_TMA_STORE(verb, rank, combine, coordinates, ...)                                           \
  asm volatile(verb ".async.bulk.tensor." rank ".global.shared::cta" combine ".bulk_group "           \
               "[%1, {" coordinates "}], [%0];"                                                       \
               ::"r"(source), "l"(&map), __VA_ARGS__ : "memory")

#define TE_TMA_STORES(name, verb, combine)                                                            \
  TE_DEVICE void name(u32 source, const TensorMap& map, int x) {                                      \
    TE_TMA_STORE(verb, "1d", combine, "%2", "r"(x));                                                  \
  }                                                                                                   \
  TE_DEVICE void name(u32 source, const TensorMap& map, int x, int y) {                               \
    TE_TMA_STORE(verb, "2d", combine, "%2, %3", "r"(x), "r"(y));                                      \
  }                                                                                                   \
  TE_DEVICE void name(u32 source, const TensorMap& map, int x, int y, int z) {                        \
    TE_TMA_STORE(verb, "3d", combine, "%2, %3, %4", "r"(x), "r"(y), "r"(z));                          \
  }                                                                                                   \
  TE_DEVICE void name(u32 source, const TensorMap& map, int x, int y, int z, int u) {                 \
    TE_TMA_STORE(verb, "4d", combine, "%2, %3, %4, %5", "r"(x), "r"(y), "r"(z), "r"(u));              \
  }                                                                                                   \
  TE_DEVICE void name(u32 source, const TensorMap& map, int x, int y, int z, int u, int v) {          \
    TE_TMA_STORE(verb, "5d", combine, "%2, %3, %4, %5, %6", "r"(x), "r"(y), "r"(z), "r"(u), "r"(v));  \
  }

TE_TMA_STORES(tma_store, "cp", "")
// Each element is combined atomically, in the dtype of the tensor map.
TE_TMA_STORES(tma_reduce_add, "cp.reduce", ".add.tile")
TE_TMA_STORES(tma_reduce_min, "cp.reduce", ".min.tile")
TE_TMA_STORES(tma_reduce_max, "cp.reduce", ".max.tile")

TE_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits only until the stores have read shared memory, which is then free to be written again.
template <int Pending> TE_DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace te
