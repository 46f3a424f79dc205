#include <stdbool.h>
#include <stdint.h>

// The same in every exported header, so that a program may include several.
#ifndef TE_TENSOR_VERSION_1
#define TE_TENSOR_VERSION_1

typedef enum te_status {
  TE_OK = 0,
  TE_BAD_ARGUMENT = 1,  // nothing was launched
  TE_BAD_DEVICE = 2,    // there is no current GPU, or it cannot run this kernel; nothing was launched
  TE_FAILED = 3         // a call of the driver failed, or the host's memory ran out
} te_status;

typedef enum te_dtype {
  TE_BOOL = 1, TE_INT8, TE_INT16, TE_INT32, TE_INT64, TE_UINT8, TE_UINT16, TE_UINT32, TE_UINT64,
  TE_FLOAT16, TE_BFLOAT16, TE_FLOAT32, TE_FLOAT64, TE_FLOAT8_E4M3FN, TE_FLOAT8_E5M2
} te_dtype;

enum { TE_MAX_RANK = 8 };

typedef struct te_tensor {
  const void *data;  // on the GPU: the element at index 0
  te_dtype dtype;
  int rank;
  int64_t shape[TE_MAX_RANK];
  int64_t strides[TE_MAX_RANK];  // in elements
} te_tensor;

struct CUstream_st;  // cudaStream_t and CUstream point to one

// A row-major tensor with no gaps.
static inline te_tensor te_dense(const void *data, te_dtype dtype, int rank, const int64_t *shape) {
  te_tensor tensor = {data, dtype, rank, {0}, {0}};
  uint64_t stride = 1;
  for (int axis = rank <= TE_MAX_RANK ? rank : 0; axis-- > 0; stride *= (uint64_t)shape[axis]) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = (int64_t)stride;
  }
  return tensor;
}

#ifdef __cplusplus
#include <initializer_list>
static inline te_tensor te_dense(const void *data, te_dtype dtype, std::initializer_list<int64_t> shape) {
  return te_dense(data, dtype, (int)shape.size(), shape.begin());
}
#endif
#endif
