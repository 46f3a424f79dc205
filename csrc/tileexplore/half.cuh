// 16-bit floats. They only store and convert: arithmetic happens in float.
#pragma once
#include "tileexplore/base.cuh"

struct f16 {
  u16 bits;

  f16() = default;
  TE_DEVICE explicit f16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  TE_DEVICE explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bf16 {
  u16 bits;

  bf16() = default;
  TE_DEVICE explicit bf16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  TE_DEVICE explicit operator float() const { return te::bitcast<float>(u32(bits) << 16); }
};

namespace te {

// Rounds two neighbours with one instruction, whose first source goes to the upper half.
TE_DEVICE void round_pair(f16* pair, float first, float second) {
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(*words(pair)) : "f"(second), "f"(first));
}

TE_DEVICE void round_pair(bf16* pair, float first, float second) {
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*words(pair)) : "f"(second), "f"(first));
}

}  // namespace te
