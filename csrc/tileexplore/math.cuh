// Elementwise functions that C++ lacks, or defines otherwise than NumPy. Integers wrap, and never trap.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

template <class T> TE_DEVICE T mulhi(T a, T b) {
  if constexpr (sizeof(T) < 8) return T((u64(a) * u64(b)) >> 8 * sizeof(T));
  else if constexpr (T(-1) > 0) return __umul64hi(a, b);
  else return __mul64hi(a, b);
}

// One instruction for both halves. Of a plain product, NVRTC would take the low half with a second.
TE_DEVICE u64 mul_wide(u32 a, u32 b) {
  u64 product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}

template <class T> constexpr bool is_float = same<T, float> || same<T, double>;

template <class T> TE_DEVICE T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> TE_DEVICE T max(T a, T b) { return a > b || a != a ? a : b; }

template <class T> TE_DEVICE T abs(T a) { return a < 0 ? T(-Bits<T>(a)) : a; }
TE_DEVICE float abs(float a) { return ::fabsf(a); }
TE_DEVICE double abs(double a) { return ::fabs(a); }

template <class T> TE_DEVICE T shl(T a, T count) {
  return Bits<T>(count) < 8 * sizeof(T) ? T(Bits<T>(a) << count) : T(0);
}

template <class T> TE_DEVICE T shr(T a, T count) {
  return Bits<T>(count) < 8 * sizeof(T) ? T(a >> count) : T(a < 0 ? -1 : 0);
}

// The remainder with the sign of b.
template <class T> TE_DEVICE T mod(T a, T b) {
  if constexpr (is_float<T>) {
    T rest = ::fmod(a, b);
    return rest == 0 ? ::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    if (b == 0 || (is_signed<T> && b == T(-1))) return 0;
    T rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
}

template <class T> TE_DEVICE T floordiv(T a, T b) {
  if constexpr (is_float<T>) {
    // Flooring a / b would be wrong where the division rounds up to a whole number, as 1 / 0.1 does.
    if (b == 0) return a / b;
    T rest = ::fmod(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return ::copysign(T(0), a / b);
    T whole = ::floor(quotient);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
  } else {
    if (b == 0) return 0;
    if (is_signed<T> && b == T(-1)) return T(-Bits<T>(a));
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  }
}

template <class T> TE_DEVICE T cdiv(T a, T b) { return floordiv(a, b) + (mod(a, b) != 0); }

template <class T> TE_DEVICE T pow(T base, T exponent) {
  if constexpr (is_float<T>) {
    return ::pow(base, exponent);
  } else {
    if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
    typename Unsigned<sizeof(T) == 8 ? 8 : 4>::Type result = 1, square = base;
    for (; exponent != 0; exponent >>= 1, square *= square) {
      if (exponent & 1) result *= square;
    }
    return T(result);
  }
}

// Truncates and saturates; NaN gives 0. The hardware does all that only from float to 32 bits.
template <class T, class F> TE_DEVICE T to_integer(F value) {
  if constexpr (sizeof(T) < 4) {
    constexpr int high = (1 << (8 * sizeof(T) - is_signed<T>)) - 1, low = is_signed<T> ? -high - 1 : 0;
    return T(min(max(to_integer<int>(value), low), high));
  } else if constexpr (same<F, float>) {
    if constexpr (same<T, int>) return __float2int_rz(value);
    else if constexpr (same<T, u32>) return __float2uint_rz(value);
    else return value != value ? 0 : is_signed<T> ? T(__float2ll_rz(value)) : T(__float2ull_rz(value));
  } else if constexpr (sizeof(T) == 4) {
    return value != value ? 0 : is_signed<T> ? T(__double2int_rz(value)) : T(__double2uint_rz(value));
  } else {
    return value != value ? 0 : is_signed<T> ? T(__double2ll_rz(value)) : T(__double2ull_rz(value));
  }
}

#ifdef __CUDACC__  // the arithmetic above also builds for the CPU, where it is tested

TE_DEVICE float min(float a, float b) {
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

TE_DEVICE float max(float a, float b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

// Within 2 ulp over the whole range. Correct rounding would cost a subroutine call.
TE_DEVICE float div(float a, float b) {
  asm("div.full.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

// One instruction, within 2 ulp. Results below 2^-126 become 0.
TE_DEVICE float exp2(float a) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a));
  return a;
}

#endif

}  // namespace te
