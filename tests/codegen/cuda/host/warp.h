// Runs a printed kernel a warp at a time, each lane a coroutine, and counts the accesses to each byte.
#include <ucontext.h>

#include <algorithm>

#include <tileexplore/memory.cuh>

static struct { int x; } threadIdx, blockIdx;

namespace te {

static ucontext_t scheduler, lanes[32];
static u32 offered[32];
static u64 arena, arena_bytes;
static int *reads, *writes, faults;

static int lane_id() { return threadIdx.x % 32; }
static void bar_warp_sync() { swapcontext(&lanes[lane_id()], &scheduler); }

template <class F> static u32 exchange(u32 value, F pick) {
  offered[lane_id()] = value;
  bar_warp_sync();
  u32 picked = pick();
  bar_warp_sync();
  return picked;
}

template <int Lanes> static u32 shfl_within(u32 value, int lane) {
  return exchange(value, [=] { return offered[lane_id() / Lanes * Lanes + lane % Lanes]; });
}

static bool all_lanes(bool condition) {
  return exchange(condition, [] { return std::count(offered, offered + 32, 0u) == 0; });
}

static u32 funnel_shift(u32 low, u32 high, int bit) { return (u64(high) << 32 | low) >> (bit & 31); }

static bool admit(u64 at, int bytes, int* counts) {
  if (at % bytes || at - arena > arena_bytes - bytes) return ++faults, false;
  for (int i = 0; i < bytes; ++i) ++counts[at - arena + i];
  return true;
}

template <int Bytes> static void read_global(Payload<Bytes>& v, u64 at, bool on = true) {
  if (on && admit(at, Bytes, reads)) memcpy(&v, (void*)at, Bytes);
}

template <int Bytes> static void write_global(Payload<Bytes> v, u64 at, bool on = true) {
  if (on && admit(at, Bytes, writes)) memcpy((void*)at, &v, Bytes);
}

static int running;

static void run_warp(int warp, void (*thread)()) {
  static char stacks[32][1 << 16];
  for (int lane = 0; lane < 32; ++lane) {
    getcontext(&lanes[lane]);
    lanes[lane].uc_stack = {.ss_sp = stacks[lane], .ss_size = sizeof stacks[lane]};
    lanes[lane].uc_link = &scheduler;
    makecontext(&lanes[lane], thread, 0);
  }
  for (running = 32; running == 32;) {
    for (int lane = 0; lane < 32; ++lane) threadIdx.x = 32 * warp + lane, swapcontext(&scheduler, &lanes[lane]);
  }
  faults += running != 0;  // some lanes wait for others that have left
}

}  // namespace te

static i64* arguments;
static void one_thread();

extern "C" int launch(i64 blocks, i64 warps, i64* values, u64 arena, u64 bytes, int* reads, int* writes) {
  arguments = values, te::arena = arena, te::arena_bytes = bytes;
  te::reads = reads, te::writes = writes, te::faults = 0;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (int warp = 0; warp < warps; ++warp) te::run_warp(warp, [] { one_thread(), --te::running; });
  }
  return te::faults;
}
