// A libcuda.so.1 for tests. Its memory is the host's, and its launches are counted but not run.
// $GPUS lists its devices, as "name,major,minor,SMs,shared bytes a block;...". $CUDA is its version.
// As the real one, it answers only the process that initialised it, and a forked child cannot do so again.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100 };
#define MEMORY (1 << 26)
#define CALL(name, parameters, ...) \
  int name parameters { if (owner != getpid()) return NOT_INITIALIZED; __VA_ARGS__; return 0; }

typedef struct { char name[64]; int major, minor, sms, shared; } Gpu;
typedef struct { size_t x, y; int kind; char *host, *device; void *array; size_t pitch; } Side;
typedef struct { Side from, to; size_t width, height; } Copy;
static Gpu gpus[8];
static int count;
int owner, launches, blocks;

int cuInit(unsigned flags) {
  if (owner) return owner == getpid() ? 0 : NOT_INITIALIZED;
  char *visible = getenv("CUDA_VISIBLE_DEVICES"), *list = strdup(getenv("GPUS")), *item;
  for (char number = '0'; (item = strsep(&list, ";")); number++) {
    Gpu *gpu = gpus + count;
    sscanf(item, "%[^,],%d,%d,%d,%d", gpu->name, &gpu->major, &gpu->minor, &gpu->sms, &gpu->shared);
    count += !visible || strchr(visible, number);
  }
  if (!count) return NO_DEVICE;
  owner = getpid();
  return 0;
}

int cuDriverGetVersion(int *version) { *version = atoi(getenv("CUDA")); return 0; }

int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, void *status) {
  Dl_info own;
  dladdr(&owner, &own);
  *function = version > atoi(getenv("CUDA")) ? NULL : dlsym(dlopen(own.dli_fname, RTLD_NOW), name);
  if (!strcmp(name, "cuGetProcAddress")) *function = cuGetProcAddress_v2;
  return 0;
}

static int attribute(Gpu *gpu, int which) {
  switch (which) {
    case 16: return gpu->sms;
    case 39: return 2048;
    case 75: return gpu->major;
    case 76: return gpu->minor;
    case 97: return gpu->shared;
    case 106: return 32;
    default: abort();
  }
}

static char *start(Side *side) { return side->kind == 1 ? side->host : side->device; }

CALL(cuDeviceGetCount, (int *found), *found = count)
CALL(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
CALL(cuDeviceGetName, (char *name, int size, int device), strncpy(name, gpus[device].name, size))
CALL(cuDeviceGetAttribute, (int *value, int which, int device), *value = attribute(gpus + device, which))
CALL(cuDeviceGetP2PAttribute, (int *value, int which, int from, int to), *value = which == 3 && from + to == 1)
CALL(cuPointerGetAttribute, (int *value), *value = 0)
CALL(cuDevicePrimaryCtxRetain, (void **context), *context = gpus)
CALL(cuCtxGetCurrent, (void **context), *context = 0)
CALL(cuCtxPushCurrent, ())
CALL(cuCtxPopCurrent, ())
CALL(cuCtxSynchronize, ())
CALL(cuMemAlloc, (void **at, size_t size), if (size > MEMORY || posix_memalign(at, 256, size)) return OUT_OF_MEMORY)
CALL(cuMemFree, (void *at), free(at))
CALL(cuMemcpyHtoD, (void *to, void *from, size_t size), memcpy(to, from, size))
CALL(cuMemcpyDtoH, (void *to, void *from, size_t size), memcpy(to, from, size))
CALL(cuMemcpy2DUnaligned, (Copy *c),
     if (c->from.pitch < c->width || c->to.pitch < c->width || (c->from.pitch | c->to.pitch) >> 31) return INVALID_VALUE;
     for (size_t row = 0; row < c->height; row++)
       memcpy(start(&c->to) + row * c->to.pitch, start(&c->from) + row * c->from.pitch, c->width))
CALL(cuModuleLoadData, (void **module), *module = gpus)
CALL(cuModuleGetFunction, (void **function), *function = gpus)
CALL(cuFuncSetAttribute, ())
CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *found), *found = 1)
CALL(cuOccupancyMaxActiveClusters, (int *found), *found = 2)
CALL(cuEventElapsedTime, (float *time, char *start, char *stop), *time = stop - start)
CALL(cuTensorMapEncodeTiled, ())
CALL(cuLaunchKernelEx, (int *config), launches++, blocks = config[0])
