// 16-bit floats. They only store and convert: arithmetic happens in float.
#pragma once
#include "tileexplore/base.cuh"

// Rounds two floats into the halves of a register. It serves for one float too, since the instruction
// that rounds only one (F2F) runs on a slower unit.
#define TE_ROUND(type, word, low, high) \
  asm("cvt.rn." type "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low))

struct f16 {
  u16 bits;

  f16() = default;
  TE_DEVICE explicit f16(float value) {
    u32 word;
    TE_ROUND("f16", word, value, 0.0f);
    bits = word;
  }
  TE_DEVICE explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bf16 {
  u16 bits;

  bf16() = default;
  TE_DEVICE explicit bf16(float value) {
    u32 word;
    TE_ROUND("bf16", word, 0.0f, value);
    bits = word >> 16;
  }
  TE_DEVICE explicit operator float() const {
    float value;
    asm("mov.b32 %0, {0, %1};" : "=f"(value) : "h"(bits));
    return value;
  }
};

namespace te {

TE_DEVICE void round_pair(f16* pair, float first, float second) {
  TE_ROUND("f16", *words(pair), first, second);
}

TE_DEVICE void round_pair(bf16* pair, float first, float second) {
  TE_ROUND("bf16", *words(pair), first, second);
}

}  // namespace te
