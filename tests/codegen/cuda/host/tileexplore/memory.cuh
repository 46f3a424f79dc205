// Stands in for the header of this name, whose loads and stores are PTX.
#pragma once
#include_next "tileexplore/memory.cuh"

namespace te {
template <int N, class T> void ld_global(T* data, u64 at, bool mask = true, T fill = T()) {
  for (int i = 0; i < N; ++i) data[i] = mask ? reinterpret_cast<T*>(at)[i] : fill;
}
template <int N, class T> void st_global(u64 at, const T* data, bool mask = true) {
  if (mask) memcpy(reinterpret_cast<T*>(at), data, N * sizeof(T));
}
template <class T> void st_global(u64 at, T value, bool mask = true) { st_global<1>(at, &value, mask); }
}  // namespace te
