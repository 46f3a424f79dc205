// One Intel work-group on the CPU, with the coroutines of waves.c.
#define LANES 16
#include "waves.c"

int xe_sub_group(void) { return thread / LANES; }
int xe_lane(void) { return thread % LANES; }
int xe_group(void) { return group; }
int xe_groups(void) { return packet[3] / group_size; }
int xe_shuffle(int value, int lane) { return lane / LANES ? -1 : from_lane(value, lane); }
void xe_barrier(int scope) { scope == 2 ? amdgcn_s_barrier() : amdgcn_wave_barrier(); }

// As the extension has it: a lane gives `run` neighbours in each of A's 8 rows, and one column of B and of acc.
void xe_dpas(int run, const double* a, const double* b, double* acc) {
  static double rows[MOST_THREADS / LANES][8][32];
  for (int e = 0; e < 8 * run; ++e) rows[xe_sub_group()][e / run][xe_lane() * run + e % run] = a[e];
  amdgcn_wave_barrier();
  for (int m = 0; m < 8; ++m)
    for (int k = 0; k < LANES * run; ++k) acc[m] += rows[xe_sub_group()][m][k] * b[k];
  amdgcn_wave_barrier();
}
