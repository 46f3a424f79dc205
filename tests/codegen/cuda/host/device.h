// Stand-ins for what only a GPU has, so that g++ can run one thread of a printed kernel.
#include <math.h>
#include <string.h>

#include <limits>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

// As the PTX manual defines cvt.rzi: it saturates, and NaN gives 0 only from float to 32 bits.
template <class T, class F> T cvt_rzi(F value) {
  using Limits = std::numeric_limits<T>;
  if (value != value) return sizeof(T) == 4 && sizeof(F) == 4 ? 0 : T(1ull << (8 * sizeof(T) - 1));
  return value >= F(Limits::max()) ? Limits::max() : value <= F(Limits::min()) ? Limits::min() : T(value);
}
#define __float2int_rz cvt_rzi<int>
#define __float2uint_rz cvt_rzi<unsigned>
#define __float2ll_rz cvt_rzi<long long>
#define __float2ull_rz cvt_rzi<unsigned long long>
#define __double2int_rz cvt_rzi<int>
#define __double2uint_rz cvt_rzi<unsigned>
#define __double2ll_rz cvt_rzi<long long>
#define __double2ull_rz cvt_rzi<unsigned long long>

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline float rsqrtf(float a) { return 1 / sqrtf(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }

namespace te {
inline float div(float a, float b) { return a / b; }
inline float exp2(float a) { return a < -126 ? 0 : exp2f(a); }  // ex2.approx.ftz
}  // namespace te
