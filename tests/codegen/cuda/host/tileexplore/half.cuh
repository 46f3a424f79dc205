// Stands in for the header of this name, whose conversions are PTX.
struct f16 {
  _Float16 value;
  f16() = default;
  explicit f16(float wide) : value(wide) {}
  explicit operator float() const { return value; }
};

struct bf16 {
  u16 bits;
  bf16() = default;
  explicit bf16(float wide) {
    u32 all = te::bitcast<u32>(wide);
    bits = wide != wide ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return te::bitcast<float>(u32(bits) << 16); }
};

namespace te {
template <class T> void round_pair(T* pair, float first, float second) { pair[0] = T(first), pair[1] = T(second); }
}  // namespace te
