// Between elements and the registers of a kernel's own inline PTX. The first element has the lowest bits.
#pragma once
#include "tileexplore/base.cuh"

namespace te {

// A lone int8 keeps its sign.
template <class Word, class T> TE_DEVICE Word ptx_word(T only) {
  if constexpr (same<T, i8>) return Word(only);
  else return bitcast<Bits<T>>(only);
}

template <class Word, class T, class... Rest> TE_DEVICE Word ptx_word(T first, T second, Rest... rest) {
  Word others = Word(ptx_word<Word>(second, rest...) << 8 * sizeof(T));
  return bitcast<Bits<T>>(first) | others;
}

template <class T, int Place, class Word> TE_DEVICE T ptx_part(Word word) {
  Bits<T> bits = word >> 8 * sizeof(T) * Place;
  if constexpr (same<T, bool>) return bits != 0;
  else return bitcast<T>(bits);
}

}  // namespace te
