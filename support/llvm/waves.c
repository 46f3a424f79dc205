// One AMD workgroup on the CPU. Each thread is a coroutine, which runs until it must wait for others.
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifndef LANES
#define LANES 64
#endif
enum { MOST_THREADS = 1024, STACK = 1 << 18 };

typedef struct { int arrived, generation; } Barrier;

static struct { jmp_buf place; int has_started, has_ended; } threads[MOST_THREADS];
static jmp_buf scheduler;
static Barrier group_barrier, wave_barriers[MOST_THREADS / LANES];
static int thread, group, group_size, progress;
static uint32_t packet[16];
static void (*kernel)(void*);
static void* arguments;

static void wait_at(Barrier* barrier, int count) {
  int generation = barrier->generation;
  progress = 1;
  if (++barrier->arrived == count) barrier->arrived = 0, barrier->generation++;
  while (barrier->generation == generation)
    if (!_setjmp(threads[thread].place)) _longjmp(scheduler, 1);
}

static void start(void) {
  kernel(arguments);
  threads[thread].has_ended = progress = 1;
  _longjmp(scheduler, 1);
}

// Gives 1 if its threads wait for each other for ever.
int run_group(void (*function)(void*), void* given, int number, int groups, int size) {
  static char* stacks;
  static ucontext_t context;
  static int ended;
  if (!stacks) stacks = malloc((size_t)STACK * MOST_THREADS), getcontext(&context);
  kernel = function, arguments = given, group = number, group_size = size, packet[3] = groups * size;
  memset(threads, 0, sizeof threads[0] * size), memset(wave_barriers, 0, sizeof wave_barriers);
  group_barrier.arrived = 0;
  do {
    for (progress = ended = thread = 0; thread < group_size; ended += threads[thread++].has_ended) {
      if (threads[thread].has_ended || _setjmp(scheduler)) continue;
      if (threads[thread].has_started++) _longjmp(threads[thread].place, 1);
      context.uc_stack.ss_sp = stacks + (size_t)STACK * thread, context.uc_stack.ss_size = STACK;
      makecontext(&context, start, 0);
      setcontext(&context);
    }
  } while (progress && ended < group_size);
  return ended < group_size;
}

int amdgcn_workitem_id_x(void) { return thread; }
int amdgcn_workgroup_id_x(void) { return group; }
void* amdgcn_dispatch_ptr(void) { return packet; }
void amdgcn_s_barrier(void) { wait_at(&group_barrier, group_size); }
void amdgcn_wave_barrier(void) { wait_at(&wave_barriers[thread / LANES], LANES); }

static int from_lane(int value, int lane) {
  static int offered[MOST_THREADS];
  offered[thread] = value;
  amdgcn_wave_barrier();
  value = offered[thread / LANES * LANES + lane % LANES];
  amdgcn_wave_barrier();
  return value;
}

int amdgcn_readfirstlane_i32(int value) { return from_lane(value, 0); }
int amdgcn_ds_bpermute(int address, int value) { return from_lane(value, address / 4); }
int amdgcn_update_dpp_i32(int old, int value, int order) {
  return from_lane(value, (thread & ~3) | (order >> thread % 4 * 2 & 3));
}
int amdgcn_ds_swizzle(int value, int pattern) {
  return from_lane(value, (thread & 32) | (((thread & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10 & 31)));
}

float amdgcn_exp2_f32(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

float __truncsfbf2(float x) {  // LLVM calls it, and takes the low half of the register
  uint32_t bits;
  memcpy(&bits, &x, 4);
  bits = x != x ? bits >> 16 | 64 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  memcpy(&x, &bits, 4);
  return x;
}

// `maps` has AMD's (row, column) for each value of each lane: of A, then B, then D.
void mfma(const int* maps, int run, int sums, const double* a, const double* b, double* d) {
  static double all_a[MOST_THREADS / LANES][32][32], all_b[MOST_THREADS / LANES][32][32];
  int wave = thread / LANES, lane = thread % LANES, depth = run * (sums == 4 ? 4 : 2);
  const int *in_a = maps + 2 * run * lane, *in_b = in_a + 2 * run * LANES;
  const int* in_d = maps + 4 * run * LANES + 2 * sums * lane;
  for (int e = 0; e < run; ++e) {
    all_a[wave][in_a[2 * e]][in_a[2 * e + 1]] = a[e];
    all_b[wave][in_b[2 * e]][in_b[2 * e + 1]] = b[e];
  }
  amdgcn_wave_barrier();
  for (int e = 0; e < sums; ++e)
    for (int k = 0; k < depth; ++k) d[e] += all_a[wave][in_d[2 * e]][k] * all_b[wave][k][in_d[2 * e + 1]];
  amdgcn_wave_barrier();
}
