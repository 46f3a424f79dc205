// A stand-in for CUDA's driver. It runs nothing, and writes down each launch as a line of text.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>

namespace {
struct Function {
  std::string symbol;
  unsigned most_shared_bytes = 48 * 1024;
};
std::string calls;
std::map<std::string, std::string> argument_sizes;  // by symbol, a byte for each argument
}  // namespace

extern "C" {
int mock_version = 90, mock_context = 1, mock_shared_bytes = 232448, mock_launch_result = 0;

void mock_declare(const char *symbol, const char *sizes) { argument_sizes[symbol] = sizes; }
const char *mock_take_calls() {
  static std::string taken;
  taken = calls, calls.clear();
  return taken.c_str();
}

CUresult cuGetErrorName(CUresult, const char **name) { return *name = "CUDA_ERROR_MOCK", CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = CUcontext(long(mock_context)), CUDA_SUCCESS; }
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) { return *id = long(context), CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = mock_version / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = mock_version % 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = mock_shared_bytes; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 7; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  const char *bytes = static_cast<const char *>(image);
  const bool is_cubin = !std::memcmp(bytes, "\177ELF", 4);
  if (!is_cubin && !std::strstr(bytes, ".entry")) return CUDA_ERROR_INVALID_IMAGE;
  calls += is_cubin ? "load cubin\n" : "load ptx\n";
  return *module = CUmodule(image), CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *symbol) {
  if (!argument_sizes.count(symbol)) return CUDA_ERROR_NOT_FOUND;
  return *function = CUfunction(new Function{symbol}), CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return reinterpret_cast<Function *>(function)->most_shared_bytes = value, CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, CUfunction, int, size_t) {
  return *count = 2, CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction, const CUlaunchConfig *config) {
  return *count = 12 / config->attrs[0].value.clusterDim.x, CUDA_SUCCESS;
}

// The map holds the address; a byte each for type, rank, swizzle and promotion; sizes; strides; and the box.
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  if (size_t(map) % 64 || steps[rank - 1] != 1 || interleave || fill) return CUDA_ERROR_INVALID_VALUE;
  char *bytes = static_cast<char *>(std::memset(map, 0, sizeof *map));
  std::memcpy(bytes, &address, 8);
  bytes[8] = type, bytes[9] = rank, bytes[10] = swizzle, bytes[11] = promotion;
  std::memcpy(bytes + 16, sizes, 8 * rank);
  std::memcpy(bytes + 56, strides, 8 * (rank - 1));
  std::memcpy(bytes + 96, box, 4 * rank);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments, void **) {
  const Function &function = *reinterpret_cast<Function *>(handle);
  if (y * z * block_y * block_z != 1 || shared_bytes > function.most_shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  if (mock_launch_result) return CUresult(mock_launch_result);
  calls += function.symbol;
  for (size_t number : {size_t(blocks), size_t(threads), size_t(shared_bytes), size_t(stream)})
    calls += " " + std::to_string(number);
  for (unsigned char size : argument_sizes[function.symbol]) {
    const auto *bytes = static_cast<const unsigned char *>(*arguments++);
    calls += " ";
    for (int k = 0; k < size; ++k) calls += {"0123456789abcdef"[bytes[k] / 16], "0123456789abcdef"[bytes[k] % 16]};
  }
  calls += "\n";
  return CUDA_SUCCESS;
}
}
