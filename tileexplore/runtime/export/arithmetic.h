// Scalar arithmetic, as the kernel's language defines it: integers wrap, and division rounds down.

using wide = __int128;
template <class T> constexpr bool is_real = std::is_floating_point<T>::value;

template <class To, class From> To bitcast(From value) {
  To found;
  std::memcpy(static_cast<void *>(&found), &value, sizeof found);
  return found;
}

// A float of 8 or 16 bits. With no infinity, the largest exponent holds numbers, and then one NaN.
template <class Bits, int Mantissa, bool HasInfinity> struct Narrow {
  static constexpr int sign = 1 << (8 * sizeof(Bits) - 1), one = 1 << Mantissa;
  static constexpr int bias = sign / one / 2 - 1, beyond = sign - (HasInfinity ? one : 1);
  Bits bits = 0;

  Narrow() = default;
  explicit Narrow(float value) {
    const double size = std::fabs(value);
    const int exponent = std::max(std::isfinite(size) && size > 0 ? std::ilogb(size) : -bias, 1 - bias);
    const double code = (exponent + bias - 1) * one + std::nearbyint(std::ldexp(size, Mantissa - exponent));
    const int magnitude = std::isnan(size) ? beyond | one / 2 : int(std::min(code, double(beyond)));
    bits = Bits(magnitude | (std::signbit(value) ? sign : 0));
  }
  explicit operator float() const {
    const int code = bits & (sign - 1), exponent = std::max(code / one, 1);
    float size = std::ldexp(float(code - (exponent - 1) * one), exponent - bias - Mantissa);
    if (code >= beyond) size = HasInfinity && code == beyond ? INFINITY : NAN;
    return bits & sign ? -size : size;
  }
};
using float16 = Narrow<uint16_t, 10, true>;
using bfloat16 = Narrow<uint16_t, 7, true>;
using float8_e4m3fn = Narrow<uint8_t, 3, false>;
using float8_e5m2 = Narrow<uint8_t, 2, true>;

template <class T> T to_integer(double value) {
  using limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  return value >= double(limits::max()) ? limits::max() : T(std::max(value, double(limits::min())));
}

template <class T> T add(T a, T b) {
  if constexpr (is_real<T>) return a + b;
  else return T(uint64_t(a) + uint64_t(b));
}
template <class T> T sub(T a, T b) {
  if constexpr (is_real<T>) return a - b;
  else return T(uint64_t(a) - uint64_t(b));
}
template <class T> T mul(T a, T b) {
  if constexpr (is_real<T>) {
    volatile T rounded = a * b;  // so that no compiler fuses it with a sum
    return rounded;
  } else {
    return T(uint64_t(a) * uint64_t(b));
  }
}
template <class T> T neg(T a) {
  if constexpr (is_real<T>) return -a;
  else return sub(T(0), a);
}
template <class T> T abs(T a) {
  if constexpr (is_real<T>) return std::fabs(a);
  else return wide(a) < 0 ? neg(a) : a;
}
template <class T> T mod(T a, T b) {
  if constexpr (is_real<T>) {
    const T rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    return b ? T((wide(a) % b + b) % b) : T(0);
  }
}
template <class T> T floordiv(T a, T b) {
  if constexpr (is_real<T>) {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b), near = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
    return near == 0 ? std::copysign(T(0), a / b) : std::floor(near) + T(near - std::floor(near) > T(0.5));
  } else {
    return b ? T((wide(a) - mod(a, b)) / b) : T(0);
  }
}
template <class T> T cdiv(T a, T b) { return add(floordiv(a, b), T(mod(a, b) != 0)); }
template <class T> T mulhi(T a, T b) {
  return T(static_cast<unsigned __int128>(wide(a)) * static_cast<unsigned __int128>(wide(b)) >> 8 * sizeof(T));
}
template <class T> T fma(T a, T b, T c) {
  if constexpr (is_real<T>) return T(mul<double>(a, b) + c);
  else return add(mul(a, b), c);
}
template <class T> T pow(T a, T b) {
  if constexpr (is_real<T>) {
    return std::pow(a, b);
  } else {
    if (wide(b) < 0) return abs(a) != 1 ? T(0) : b & 1 ? a : T(1);
    T found = 1;
    for (; b; b >>= 1, a = mul(a, a)) found = b & 1 ? mul(found, a) : found;
    return found;
  }
}
template <class T> T min(T a, T b) { return a < b || std::isnan(double(a)) ? a : b; }
template <class T> T max(T a, T b) { return a > b || std::isnan(double(a)) ? a : b; }
template <class T> T shl(T a, T b) { return uint64_t(b) < 8 * sizeof(T) ? T(uint64_t(a) << b) : T(0); }
template <class T> T shr(T a, T b) { return T(wide(a) >> std::min<uint64_t>(b, 64)); }
template <class T> T exp2(T a) {
  const T found = std::exp2(a);
  return sizeof(T) == 4 && found < std::numeric_limits<T>::min() ? T(0) : found;
}
