// 8-bit floats, which convert as ml_dtypes does: too large a value becomes NaN (e4m3) or infinity (e5m2).
// The hardware's conversion, from sm_89 on, always saturates, so it serves only for values in range.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

// The code nearest to a magnitude that does not overflow, with ties to even.
template <int Mantissa> TE_DEVICE u32 encode_fp8(float magnitude) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  if constexpr (Mantissa == 3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(magnitude));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(magnitude));
  }
  return pair;
#else
  constexpr u32 bias = (1 << (6 - Mantissa)) - 1, dropped = 23 - Mantissa;
  constexpr u32 smallest_normal = (128 - bias) << 23;
  u32 bits = bitcast<u32>(magnitude);
  // The last place of this float is worth one subnormal step, so the addition does the rounding.
  constexpr u32 anchor = smallest_normal + (dropped << 23);
  u32 subnormal = bitcast<u32>(magnitude + bitcast<float>(anchor)) - anchor;
  u32 rounded = bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return bits < smallest_normal ? subnormal : (rounded - ((127 - bias) << 23)) >> dropped;
#endif
}

template <int Mantissa> TE_DEVICE float decode_fp8(u8 code) {
#if __CUDA_ARCH__ >= 890
  u32 halves = code << 8;  // an e5m2 is the high byte of a float16
  if constexpr (Mantissa == 3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(code)));
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(halves)));
  return value;
#else
  // Multiplying moves the exponent to float's bias, and normalises subnormals.
  constexpr u32 bias = (1 << (6 - Mantissa)) - 1, least_special = Mantissa == 3 ? 0x7f : 0x7c;
  u32 placed = u32(code & 0x80) << 24 | (code & 0x7f) << (23 - Mantissa);
  float finite = bitcast<float>(placed) * bitcast<float>((254 - bias) << 23);
  return (code & 0x7f) < least_special ? finite : bitcast<float>(placed | 0x7f800000);
#endif
}

}  // namespace te

struct e4m3 {
  u8 bits;

  e4m3() = default;
  TE_DEVICE explicit e4m3(float value) {
    float magnitude = fabsf(value);
    u32 code = te::encode_fp8<3>(magnitude);
    bits = (te::bitcast<u32>(value) >> 24 & 0x80) | (magnitude <= 464.0f ? code : 0x7f);
  }
  TE_DEVICE explicit operator float() const { return te::decode_fp8<3>(bits); }
};

struct e5m2 {
  u8 bits;

  e5m2() = default;
  TE_DEVICE explicit e5m2(float value) {
    float magnitude = fabsf(value);
    u32 code = te::encode_fp8<2>(magnitude), special = value == value ? 0x7c : 0x7e;
    bits = (te::bitcast<u32>(value) >> 24 & 0x80) | (magnitude < 61440.0f ? code : special);
  }
  TE_DEVICE explicit operator float() const { return te::decode_fp8<2>(bits); }
};

namespace te {

// The codes of the nearest finite values, or of NaN.
template <class T> TE_DEVICE u16 saturate_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  if constexpr (same<T, e4m3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  constexpr float most = same<T, e4m3> ? 448.0f : 57344.0f;
  low = fabsf(low) > most ? copysignf(most, low) : low;
  high = fabsf(high) > most ? copysignf(most, high) : high;
  return T(low).bits | T(high).bits << 8;
#endif
}

template <class T> TE_DEVICE T saturate(float value) { return bitcast<T>(u8(saturate_pair<T>(value, 0.0f))); }

template <class T> TE_DEVICE void saturate_four(T* four, float a, float b, float c, float d) {
  *words(four) = saturate_pair<T>(a, b) | u32(saturate_pair<T>(c, d)) << 16;
}

}  // namespace te
