// Atomics on one element: one `red` or `atom` where the chip has it, else a compare-and-swap loop.
// Floats in global memory can also be added a vector at a time.
#pragma once
#include "tileexplore/math.cuh"
#include "tileexplore/memory.cuh"

struct f16;
struct bf16;

namespace te {

enum class Combine { add, min, max, bit_and, bit_or, bit_xor, set, cas };

template <class T> constexpr bool is_narrow_float = __is_class(T);

template <Combine How, class T> TE_DEVICE T combine(T a, T b) {
  if constexpr (How == Combine::set || How == Combine::cas) return b;
  else if constexpr (How == Combine::bit_and) return T(a & b);
  else if constexpr (How == Combine::bit_or) return T(a | b);
  else if constexpr (How == Combine::bit_xor) return T(a ^ b);
  else if constexpr (is_narrow_float<T>) return T(combine<How>(float(a), float(b)));
  else if constexpr (How == Combine::min) return min(a, b);
  else if constexpr (How == Combine::max) return max(a, b);
  else return T(a + b);
}

#define TE_IN_global "global."
#define TE_IN_shared "shared."
#define TE_IN_system "sys.global."  // atomic for other GPUs too

#define TE_RED(space, a, instruction, c, operand)                                                     \
  asm volatile(TE_WHERE("%2", "red." TE_IN_##space instruction " [%0], %1;")                          \
               ::a(at), c(operand), "r"(u32(mask)) : "memory")

#define TE_CAS(space, Address, a, Word, type, c)                                                      \
  TE_DEVICE Word cas_##space(Address at, Word expected, Word wanted) {                                \
    Word found;                                                                                       \
    asm volatile("atom." TE_IN_##space "cas." type " %0, [%1], %2, %3;"                               \
                 : "=" c(found) : a(at), c(expected), c(wanted) : "memory");                          \
    return found;                                                                                     \
  }

#if __CUDA_ARCH__ >= 900
constexpr bool has_bf16_red = true;
#else
constexpr bool has_bf16_red = false;
#endif

#define TE_ATOMICS(space, Address, a)                                                                 \
  TE_CAS(space, Address, a, u16, "b16", "h")                                                          \
  TE_CAS(space, Address, a, u32, "b32", "r")                                                          \
  TE_CAS(space, Address, a, u64, "b64", "l")                                                          \
                                                                                                      \
  /* Nothing swaps a single byte, so a byte goes with its neighbour. */                               \
  template <Combine How, class T> TE_DEVICE T swap_until_##space(Address at, T value, T only = {}) {  \
    using Word = typename Unsigned<sizeof(T) == 1 ? 2 : sizeof(T)>::Type;                             \
    int shift = sizeof(T) == 1 ? at % 2 * 8 : 0;                                                      \
    Word expected, found = 0, others = ~(Word(Bits<T>(-1)) << shift);                                 \
    do {                                                                                              \
      expected = found;                                                                               \
      Bits<T> old = expected >> shift;                                                                \
      bool stays = How == Combine::cas && old != bitcast<Bits<T>>(only);                              \
      T combined = stays ? bitcast<T>(old) : combine<How>(bitcast<T>(old), value);                    \
      Word wanted = (expected & others) | Word(bitcast<Bits<T>>(combined)) << shift;                  \
      found = cas_##space(at - shift / 8, expected, wanted);                                          \
    } while (found != expected);                                                                      \
    return bitcast<T>(Bits<T>(found >> shift));                                                       \
  }                                                                                                   \
                                                                                                      \
  template <class T> TE_DEVICE void red_add_##space(Address at, T value, bool mask = true) {          \
    if constexpr (same<T, float>) TE_RED(space, a, "add.f32", "f", value);                            \
    else if constexpr (same<T, double>) TE_RED(space, a, "add.f64", "d", value);                      \
    else if constexpr (sizeof(T) == 4) TE_RED(space, a, "add.u32", "r", value);                       \
    else if constexpr (sizeof(T) == 8) TE_RED(space, a, "add.u64", "l", value);                       \
    else if constexpr (same<T, f16>) TE_RED(space, a, "add.noftz.f16", "h", value.bits);              \
    else if constexpr (same<T, bf16> && has_bf16_red)                                                 \
      TE_RED(space, a, "add.noftz.bf16", "h", value.bits);                                            \
    else if (mask) swap_until_##space<Combine::add>(at, value);                                       \
  }                                                                                                   \
  TE_EXTREME(space, Address, a, min)                                                                  \
  TE_EXTREME(space, Address, a, max)                                                                  \
  TE_BITWISE(space, Address, a, and, red_and_##space, bit_and)                                        \
  TE_BITWISE(space, Address, a, or, red_or_##space, bit_or)                                           \
  TE_BITWISE(space, Address, a, xor, red_xor_##space, bit_xor)

#define TE_BITWISE(space, Address, a, how, name, How)                                                 \
  template <class T> TE_DEVICE void name(Address at, T value, bool mask = true) {                     \
    if constexpr (sizeof(T) == 4) TE_RED(space, a, #how ".b32", "r", value);                          \
    else if constexpr (sizeof(T) == 8) TE_RED(space, a, #how ".b64", "l", value);                     \
    else if (mask) swap_until_##space<Combine::How>(at, value);                                       \
  }

#define TE_EXTREME(space, Address, a, how)                                                            \
  template <class T> TE_DEVICE void red_##how##_##space(Address at, T value, bool mask = true) {      \
    if constexpr (same<T, int>) TE_RED(space, a, #how ".s32", "r", value);                            \
    else if constexpr (same<T, u32>) TE_RED(space, a, #how ".u32", "r", value);                       \
    else if constexpr (same<T, i64>) TE_RED(space, a, #how ".s64", "l", value);                       \
    else if constexpr (same<T, u64>) TE_RED(space, a, #how ".u64", "l", value);                       \
    else if (mask) swap_until_##space<Combine::how>(at, value);                                       \
  }

TE_ATOMICS(global, u64, "l")
TE_ATOMICS(system, u64, "l")
TE_ATOMICS(shared, u32, "r")

#define TE_RED_VECTOR(type, WORDS, data, address, mask)                                               \
  asm volatile(TE_WHERE(mask, "red.global.add." type " [" address "], " data ";")                     \
               ::WORDS("r"), "l"(at), "r"(u32(on)) : "memory")

#define TE_RED_WORDS(type)                                                                            \
  if constexpr (sizeof(v) == 4) TE_RED_VECTOR(type, TE_WORDS_1, "%0", "%1", "%2");                    \
  else if constexpr (sizeof(v) == 8) TE_RED_VECTOR("v2." type, TE_WORDS_2, "{%0, %1}", "%2", "%3");   \
  else TE_RED_VECTOR("v4." type, TE_WORDS_4, "{%0, %1, %2, %3}", "%4", "%5")

// Each element is added atomically, but not the vector as a whole. Before sm_90 there is only a pair of f16.
template <int N, class T> TE_DEVICE void red_add_global(u64 at, const T* data, bool on = true) {
  Payload<N * sizeof(T)> v = pack<N>(data);
  if constexpr (same<T, float>) { TE_RED_WORDS("f32"); }
  else if constexpr (same<T, f16>) { TE_RED_WORDS("noftz.f16x2"); }
  else { TE_RED_WORDS("noftz.bf16x2"); }
}

// `operands` follow the address: %2 is the value, and %3 what is expected.
#define TE_ATOM(space, instruction, c, operands)                                                      \
  asm volatile(TE_WHERE("%4", "atom." TE_IN_##space instruction " %0, [%1], " operands ";")           \
               : "+" c(old) : "l"(at), c(bits), c(only), "r"(u32(mask)) : "memory")

#define TE_ATOM_OF_WIDTH(space, n, c)                                                                 \
  if constexpr (How == Combine::cas) TE_ATOM(space, "cas.b" n, c, "%3, %2");                          \
  else if constexpr (How == Combine::set) TE_ATOM(space, "exch.b" n, c, "%2");                        \
  else if constexpr (How == Combine::bit_and) TE_ATOM(space, "and.b" n, c, "%2");                     \
  else if constexpr (How == Combine::bit_or) TE_ATOM(space, "or.b" n, c, "%2");                       \
  else if constexpr (How == Combine::bit_xor) TE_ATOM(space, "xor.b" n, c, "%2");                     \
  else if constexpr (How == Combine::add && is_real) TE_ATOM(space, "add.f" n, c, "%2");              \
  else if constexpr (How == Combine::add) TE_ATOM(space, "add.u" n, c, "%2");                         \
  else if constexpr (How == Combine::min && T(-1) < T(0)) TE_ATOM(space, "min.s" n, c, "%2");         \
  else if constexpr (How == Combine::max && T(-1) < T(0)) TE_ATOM(space, "max.s" n, c, "%2");         \
  else if constexpr (How == Combine::min) TE_ATOM(space, "min.u" n, c, "%2");                         \
  else TE_ATOM(space, "max.u" n, c, "%2")

// Gives what the element held, or 0 if masked off.
#define TE_FETCH(space)                                                                               \
  template <Combine How, class T>                                                                     \
  TE_DEVICE T atom_##space(u64 at, T value, T expected, bool mask = true) {                           \
    constexpr bool is_real = same<T, float> || same<T, double>;                                       \
    Bits<T> old = 0, bits = bitcast<Bits<T>>(value), only = bitcast<Bits<T>>(expected);               \
    if constexpr (sizeof(T) < 4 || (is_real && (How == Combine::min || How == Combine::max))) {       \
      if (mask) return swap_until_##space<How>(at, value, expected);                                  \
    } else if constexpr (sizeof(T) == 4) {                                                            \
      TE_ATOM_OF_WIDTH(space, "32", "r");                                                             \
    } else {                                                                                          \
      TE_ATOM_OF_WIDTH(space, "64", "l");                                                             \
    }                                                                                                 \
    return bitcast<T>(old);                                                                           \
  }

TE_FETCH(global)
TE_FETCH(system)

}  // namespace te
