// What every kernel needs: integer types, its place in the launch, loops, barriers and shuffles.
// These headers include nothing from the CUDA toolkit, whose headers take longer to compile than a kernel.
#pragma once

#define TE_DEVICE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

namespace te {

template <int Bytes> struct Unsigned;
template <> struct Unsigned<1> { using Type = u8; };
template <> struct Unsigned<2> { using Type = u16; };
template <> struct Unsigned<4> { using Type = u32; };
template <> struct Unsigned<8> { using Type = u64; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::Type;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <class To, class From> TE_DEVICE To bitcast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  if constexpr (same<To, bool>) {
    return value != 0;
  } else {
    union { From from; To to; } both = {value};
    return both.to;
  }
}

TE_DEVICE float infinity() { return bitcast<float>(0x7f800000u); }
TE_DEVICE float nan() { return bitcast<float>(0x7fc00000u); }

// Narrow elements as the 32-bit registers that hold them. Arrays of them are aligned to allow this.
template <class T> TE_DEVICE u32* words(T* elements) { return reinterpret_cast<u32*>(elements); }
template <class T> TE_DEVICE const u32* words(const T* elements) {
  return reinterpret_cast<const u32*>(elements);
}

// Python's range. It counts down the distance left, so an index near the type's limit cannot wrap round.
template <class T> struct range {
  T index, step;
  Bits<T> left, stride;

  TE_DEVICE range(T start, T stop, T step) : index(start), step(step) {
    Bits<T> low = step > 0 ? start : stop, high = step > 0 ? stop : start;
    left = step != 0 && T(low) < T(high) ? high - low : 0;
    stride = step > 0 ? Bits<T>(step) : -Bits<T>(step);
  }
  TE_DEVICE range begin() const { return *this; }
  TE_DEVICE range end() const { return *this; }
  TE_DEVICE bool operator!=(const range&) const { return left != 0; }
  TE_DEVICE T operator*() const { return index; }
  TE_DEVICE void operator++() {
    index = Bits<T>(index) + Bits<T>(step);
    left = left > stride ? left - stride : 0;
  }
};

#ifdef __CUDACC__  // the arithmetic above also builds for the CPU, where it is tested

TE_DEVICE int shared_base() {
  extern __shared__ __align__(1024) u8 dynamic_shared[];
  return int(__cvta_generic_to_shared(dynamic_shared));
}

// The shuffle tells ptxas that the whole warp agrees, so that it can use uniform registers.
TE_DEVICE int warp_id() { return __shfl_sync(0xffffffffu, threadIdx.x / 32, 0); }

// Emits nothing, but the compiler must take the number as given, and cannot work it out again elsewhere.
TE_DEVICE int settled(int number) {
  asm volatile("" : "+r"(number));
  return number;
}

TE_DEVICE bool elect() {
#if __CUDA_ARCH__ >= 900
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
#else
  return threadIdx.x % 32 == 0;
#endif
}

template <int Id, int Threads> TE_DEVICE void bar_arrive() {
  asm volatile("bar.arrive %0, %1;" ::"n"(Id), "n"(Threads) : "memory");
}

template <int Id, int Threads> TE_DEVICE void bar_sync() {
  asm volatile("bar.sync %0, %1;" ::"n"(Id), "n"(Threads) : "memory");
}

TE_DEVICE void bar_warp_sync() { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

// Older chips have no asynchronous proxy, and so nothing to order.
TE_DEVICE void fence_proxy_async() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

template <class T> using Register = typename Unsigned<sizeof(T) == 8 ? 8 : 4>::Type;

template <class T> TE_DEVICE T shfl_xor(T value, int lanes) {
  return bitcast<T>(Bits<T>(__shfl_xor_sync(0xffffffffu, Register<T>(bitcast<Bits<T>>(value)), lanes)));
}

template <class T> TE_DEVICE T shfl_index(T value, int lane) {
  return bitcast<T>(Bits<T>(__shfl_sync(0xffffffffu, Register<T>(bitcast<Bits<T>>(value)), lane)));
}

// From a lane of this thread's own run of Lanes. The lane's number wraps round.
template <int Lanes> TE_DEVICE u32 shfl_within(u32 value, int lane) {
  return __shfl_sync(0xffffffffu, value, lane, Lanes);
}

TE_DEVICE int lane_id() { return threadIdx.x % 32; }
TE_DEVICE bool all_lanes(bool condition) { return __all_sync(0xffffffffu, condition); }

// The 32 bits of high:low that start at `bit` % 32. As PTX, it stays in the branch where it is written.
TE_DEVICE u32 funnel_shift(u32 low, u32 high, int bit) {
  asm volatile("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(low) : "r"(low), "r"(high), "r"(bit));
  return low;
}

#endif

}  // namespace te
