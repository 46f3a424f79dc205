// Loads and stores of rows that may start and end anywhere, by aligned chunks of 8 or 16 bytes.
//
//   memory     |       .   a   a   a | a   b   b   b | b   .       |
//   lanes                [ a   a   a   a ] [ b   b   b   b ]
//
// A load fetches the chunks that hold a wanted byte, so it never enters another page, and shifts them into
// place. A store fills its chunks from the next lane, and writes no byte but its own. A whole warp calls each.
#pragma once
#include "tileexplore/memory.cuh"

namespace te {

// A thread's part of a row: Count vectors of Vector elements, Step elements apart. Its address is a multiple
// of Align bytes, and an instruction moves Bytes.
template <class T, int Vector, int Count, int Step, int Align, int Bytes> struct Row {
  static constexpr int size = sizeof(T), chunk = Bytes / size, chunks = Vector / chunk;
  static constexpr int chunk_words = Bytes / 4, vector_words = Vector * size / 4;
  static constexpr int end = (Count - 1) * Step + Vector;
  static constexpr bool may_shift = Align < Bytes;
  static_assert(size <= 4 && Vector % chunk == 0 && Step % chunk == 0);

  u32 word[Count][vector_words + chunk_words];  // each vector, and one chunk more
  int shift;                                    // in bytes
  int low, high;                                // the elements that exist, counted from the address
  u32 fill;

  TE_DEVICE bool has(int first, int stop) const { return low <= first && stop <= high; }
  TE_DEVICE bool meets(int first, int stop) const {
    return low < stop && first < high && low < high && first < stop;
  }
  TE_DEVICE bool cuts(int first, int stop) const { return meets(first, stop) && !has(first, stop); }

  TE_DEVICE Payload<Bytes>& chunk_at(int r, int c) {
    return reinterpret_cast<Payload<Bytes>&>(word[r][c * chunk_words]);
  }

  // Drops the first `shift` bytes of each vector. Registers have no run-time index, hence the branches.
  template <int First = 0, int Words = chunk_words> TE_DEVICE void shift_down() {
    if constexpr (Words > 1) {
      if (shift & 2 * Words) shift_down<First + Words / 2, Words / 2>();
      else shift_down<First, Words / 2>();
    } else {
#pragma unroll
      for (int r = 0; r < Count; ++r) {
#pragma unroll
        for (int i = 0; i < vector_words; ++i)
          word[r][i] = funnel_shift(word[r][First + i], word[r][First + i + 1], shift * 8);
      }
    }
  }

  // Only starts the loads, so that others can be started before `realign` waits for them.
  TE_DEVICE void load(u64 at, int from, int to, T padding) {
    shift = at & (Bytes - Align), low = from, high = to, fill = repeat<4 / size>(padding).word[0];
    u64 first = at - shift;
    if (all_lanes(has(0, end))) {
      u64 last = first + (shift ? chunks : chunks - 1) * Bytes;
#pragma unroll
      for (int r = 0; r < Count; ++r) {
#pragma unroll
        for (int c = 0; c < chunks; ++c) read_global(chunk_at(r, c), first + (r * Step * size + c * Bytes));
        if constexpr (may_shift) read_global(chunk_at(r, chunks), last + r * Step * size);
      }
      return;
    }
#pragma unroll
    for (int r = 0; r < Count; ++r) {
#pragma unroll
      for (int c = 0; c < chunks + may_shift; ++c) {
        int start = c == 0 ? 0 : c * chunk - shift / size;
        int stop = c == chunks ? Vector : (c + 1) * chunk - shift / size;
#pragma unroll
        for (int i = 0; i < chunk_words; ++i) chunk_at(r, c).word[i] = fill;
        read_global(chunk_at(r, c), first + (r * Step * size + c * Bytes),
                    meets(r * Step + start, r * Step + stop));
      }
    }
  }

  TE_DEVICE void realign(T* data) {
    if constexpr (may_shift) shift_down();
    if (!has(0, end)) {
#pragma unroll
      for (int r = 0; r < Count; ++r) {
        if (!cuts(r * Step, r * Step + Vector)) continue;
#pragma unroll
        for (int j = 0; j < Vector; ++j) {
          u32 &held = word[r][j * size / 4], bits = u32(Bits<T>(-1)) << j * size % 4 * 8;
          if (!has(r * Step + j, r * Step + j + 1)) held = (held & ~bits) | (fill & bits);
        }
      }
    }
#pragma unroll
    for (int c = 0; c < Count * chunks; ++c) unpack<chunk>(data + c * chunk, chunk_at(c / chunks, c % chunks));
  }

  // Each run of Lanes lanes holds neighbouring vectors. A lane writes the chunks that start in its vector.
  // The last lane's last chunk wraps round: it has the run's tail, and then the first lane's head. Those go in
  // pieces, which L2 is slow to take. So where the runs follow each other, they count as one.
  template <int Lanes> TE_DEVICE void store(u64 at, int from, int to, const T* data) {
    constexpr int joined = Step == Lanes * Vector ? Count : 1, span = joined * Lanes * Vector;
    shift = -at & (Bytes - Align), low = from, high = to;
    int lane = lane_id(), skipped = shift / size;
    bool wraps = shift != 0 && lane % Lanes == Lanes - 1;
    u64 first = at + shift;
#pragma unroll
    for (int r = 0; r < Count; ++r) {
#pragma unroll
      for (int c = 0; c < chunks; ++c) chunk_at(r, c) = pack<chunk>(data + r * Vector + c * chunk);
    }
#pragma unroll
    for (int r = 0; r < Count; ++r) {
#pragma unroll
      for (int i = 0; i < chunk_words * may_shift; ++i) {
        u32 head = joined > 1 && lane % Lanes == 0 ? word[(r + 1) % Count][i] : word[r][i];
        word[r][vector_words + i] = Lanes == 1 ? head : shfl_within<Lanes>(head, lane + 1);
      }
    }
    if constexpr (may_shift) {
      shift_down();
      bar_warp_sync();  // the compiler's barriers take each element to be written by the lane that holds it
    }
#pragma unroll
    for (int r = 0; r < Count; ++r) {
#pragma unroll
      for (int c = 0; c < chunks; ++c) {
        int start = r * Step + c * chunk;
        write_global(chunk_at(r, c), first + start * size,
                     has(start + skipped, start + skipped + chunk) && !(wraps && ends_run(r, c, joined)));
      }
    }
    if (wraps) write_ends<span, joined>(first, Bytes - shift);
    if (!has(wraps ? Vector - Lanes * Vector : 0, wraps ? end : end + skipped)) {
#pragma unroll
      for (int c = 0; c < Count * chunks; ++c) {
        int r = c / chunks, start = r * Step + c % chunks * chunk + skipped;
        bool is_split = wraps && ends_run(r, c % chunks, joined);
        if (is_split ? cuts(r * Step + Vector - span, r * Step + Vector) : cuts(start, start + chunk))
          write_elements(chunk_at(r, c % chunks), at, start, is_split ? chunk - skipped : chunk, span);
      }
    }
    if constexpr (may_shift) bar_warp_sync();
  }

  static TE_DEVICE bool ends_run(int r, int c, int joined) { return r % joined == joined - 1 && c == chunks - 1; }

  // Of each chunk that wraps round, the first `tail` bytes stay in place, and the rest belong Span elements
  // back. One half of a piece always lies on one side of that cut: it is written, and the other is halved.
  template <int Span, int Joined, int Start = 0, int Piece = Bytes>
  TE_DEVICE void write_ends(u64 first, int tail) {
    constexpr int half = Piece / 2;
    if constexpr (Piece == Align) {
      write_pieces<Span, Joined, Start, Piece>(first - Span * size);
    } else if (tail & half) {
      write_pieces<Span, Joined, Start, half>(first);
      write_ends<Span, Joined, Start + half, half>(first, tail);
    } else {
      write_pieces<Span, Joined, Start + half, half>(first - Span * size);
      write_ends<Span, Joined, Start, half>(first, tail);
    }
  }

  template <int Span, int Joined, int Start, int Piece> TE_DEVICE void write_pieces(u64 first) {
    constexpr int byte = (Vector - chunk) * size + Start;
#pragma unroll
    for (int r = Joined - 1; r < Count; r += Joined) {
      Payload<Piece> piece;
#pragma unroll
      for (int i = 0; i < (Piece + 3) / 4; ++i) piece.word[i] = word[r][byte / 4 + i] >> byte % 4 * 8;
      write_global(piece, first + (r * Step * size + byte), has(r * Step + Vector - Span, r * Step + Vector));
    }
  }

  // For a chunk that an end of the row cuts. Its elements from `tail` on belong `span` elements back.
  TE_DEVICE void write_elements(Payload<Bytes> piece, u64 at, int start, int tail, int span) const {
#pragma unroll
    for (int j = 0; j < chunk; ++j) {
      int place = start + (j < tail ? j : j - span);
      Payload<size> element = {piece.word[j * size / 4] >> j * size % 4 * 8};
      write_global(element, at + i64(place) * size, has(place, place + 1));
    }
  }
};

}  // namespace te
