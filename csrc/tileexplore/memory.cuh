// Loads and stores of N neighbouring elements, each one instruction of up to 16 bytes.
// A mask becomes the instruction's predicate, so that nothing branches.
#pragma once
#include "tileexplore/base.cuh"

// An instruction's text, to run only where operand `mask` is not zero.
#define TE_WHERE(mask, instruction) "{ .reg .pred p; setp.ne.u32 p, " mask ", 0; @p " instruction " }"

namespace te {

template <int Bytes> struct Payload { u32 word[(Bytes + 3) / 4]; };

template <int N, class T> TE_DEVICE Payload<N * sizeof(T)> pack(const T* data) {
  Payload<N * sizeof(T)> payload;
  if constexpr (N * sizeof(T) < 4) {
    payload.word[0] = *reinterpret_cast<const typename Unsigned<N * sizeof(T)>::Type*>(data);
  } else {
#pragma unroll
    for (int i = 0; i < N * sizeof(T) / 4; ++i) payload.word[i] = words(data)[i];
  }
  return payload;
}

template <int N, class T> TE_DEVICE void unpack(T* data, Payload<N * sizeof(T)> payload) {
  if constexpr (same<T, bool>) {  // memory may hold any byte, but a bool must be 0 or 1
#pragma unroll
    for (int i = 0; i < N; ++i) data[i] = u8(payload.word[i / 4] >> i % 4 * 8) != 0;
  } else if constexpr (N * sizeof(T) < 4) {
    *reinterpret_cast<typename Unsigned<N * sizeof(T)>::Type*>(data) = payload.word[0];
  } else {
#pragma unroll
    for (int i = 0; i < N * sizeof(T) / 4; ++i) words(data)[i] = payload.word[i];
  }
}

template <int N, class T> TE_DEVICE Payload<N * sizeof(T)> repeat(T value) {
  alignas(8) T copies[N];
#pragma unroll
  for (int i = 0; i < N; ++i) copies[i] = value;
  return pack<N>(copies);
}

#ifdef __CUDACC__  // the packing above also builds for the CPU, where it is tested

#define TE_WORDS_1(c) c(v.word[0])
#define TE_WORDS_2(c) c(v.word[0]), c(v.word[1])
#define TE_WORDS_4(c) c(v.word[0]), c(v.word[1]), c(v.word[2]), c(v.word[3])

// The four instructions of one width. Its operands are the payload's words, the address, then the mask.
#define TE_WIDTH(space, ptx, Address, a, bytes, type, WORDS, data, address, mask)                     \
  TE_DEVICE void read_##space(Payload<bytes>& v, Address at) {                                        \
    asm volatile("ld." ptx type " " data ", [" address "];" : WORDS("=r") : a(at) : "memory");        \
  }                                                                                                   \
  TE_DEVICE void read_##space(Payload<bytes>& v, Address at, bool on) {                               \
    asm volatile(TE_WHERE(mask, "ld." ptx type " " data ", [" address "];")                           \
                 : WORDS("+r") : a(at), "r"(u32(on)) : "memory");                                     \
  }                                                                                                   \
  TE_DEVICE void write_##space(Payload<bytes> v, Address at) {                                        \
    asm volatile("st." ptx type " [" address "], " data ";" ::WORDS("r"), a(at) : "memory");          \
  }                                                                                                   \
  TE_DEVICE void write_##space(Payload<bytes> v, Address at, bool on) {                               \
    asm volatile(TE_WHERE(mask, "st." ptx type " [" address "], " data ";")                           \
                 ::WORDS("r"), a(at), "r"(u32(on)) : "memory");                                       \
  }

#define TE_SPACE(space, ptx, Address, a)                                                              \
  TE_WIDTH(space, ptx, Address, a, 1, ".u8", TE_WORDS_1, "%0", "%1", "%2")                            \
  TE_WIDTH(space, ptx, Address, a, 2, ".u16", TE_WORDS_1, "%0", "%1", "%2")                           \
  TE_WIDTH(space, ptx, Address, a, 4, ".b32", TE_WORDS_1, "%0", "%1", "%2")                           \
  TE_WIDTH(space, ptx, Address, a, 8, ".v2.b32", TE_WORDS_2, "{%0, %1}", "%2", "%3")                  \
  TE_WIDTH(space, ptx, Address, a, 16, ".v4.b32", TE_WORDS_4, "{%0, %1, %2, %3}", "%4", "%5")         \
                                                                                                      \
  template <int N, class T> TE_DEVICE void ld_##space(T* data, Address at) {                          \
    Payload<N * sizeof(T)> payload;                                                                   \
    read_##space(payload, at);                                                                        \
    unpack<N>(data, payload);                                                                         \
  }                                                                                                   \
  template <int N, class T> TE_DEVICE void ld_##space(T* data, Address at, bool mask, T fill) {       \
    Payload<N * sizeof(T)> payload = repeat<N>(fill);                                                 \
    read_##space(payload, at, mask);                                                                  \
    unpack<N>(data, payload);                                                                         \
  }                                                                                                   \
  template <int N, class T> TE_DEVICE void st_##space(Address at, const T* data) {                    \
    write_##space(pack<N>(data), at);                                                                 \
  }                                                                                                   \
  template <int N, class T> TE_DEVICE void st_##space(Address at, const T* data, bool mask) {         \
    write_##space(pack<N>(data), at, mask);                                                           \
  }                                                                                                   \
  template <class T> TE_DEVICE void st_##space(Address at, T value) {                                 \
    write_##space(pack<1>(&value), at);                                                               \
  }                                                                                                   \
  template <class T> TE_DEVICE void st_##space(Address at, T value, bool mask) {                      \
    write_##space(pack<1>(&value), at, mask);                                                         \
  }

TE_SPACE(global, "global", u64, "l")
TE_SPACE(shared, "shared", u32, "r")

// Copies from global to shared memory that bypass registers. Only those of 16 bytes can skip L1 too.
#define TE_CP_ASYNC(cache, operands) "cp.async." cache ".shared.global [%0], [%1], " operands ";"

template <int Bytes> TE_DEVICE void cp_async(u32 target, u64 source, u32 valid = Bytes) {
  if constexpr (Bytes == 16) {
    asm volatile(TE_CP_ASYNC("cg", "16, %2")::"r"(target), "l"(source), "r"(valid) : "memory");
  } else {
    asm volatile(TE_CP_ASYNC("ca", "%3, %2")::"r"(target), "l"(source), "r"(valid), "n"(Bytes) : "memory");
  }
}

template <int Bytes> TE_DEVICE void cp_async(u32 target, u64 source, u32 valid, bool mask) {
  if constexpr (Bytes == 16) {
    asm volatile(TE_WHERE("%3", TE_CP_ASYNC("cg", "16, %2"))
                 ::"r"(target), "l"(source), "r"(valid), "r"(u32(mask)) : "memory");
  } else {
    asm volatile(TE_WHERE("%3", TE_CP_ASYNC("ca", "%4, %2"))
                 ::"r"(target), "l"(source), "r"(valid), "r"(u32(mask)), "n"(Bytes) : "memory");
  }
}

TE_DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending> TE_DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

#endif

}  // namespace te
