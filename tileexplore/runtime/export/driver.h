// Loads the machine code once for each context, and makes a call's launches.

struct Function {
  const char *symbol;
  unsigned threads, shared_bytes, cluster;
  int registers;  // that setmaxnreg needs each thread to start with; 0 if any number will do
  void (*linked)();  // with TE_FROM_SOURCE
};

struct Module {
  const char *target;
  int version;  // 90 for sm_90
  const void *cubin, *ptx;  // code that only its own chip runs has no PTX
  const Function *functions;
  int count;
};

struct Loaded {
  CUfunction handle;
  int64_t resident_blocks;
};

inline void check(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS) return;
  const char *name = nullptr;
  cuGetErrorName(result, &name);
  throw Failure{TE_FAILED, call + std::string(" failed with ") + (name ? name : "an unknown error")};
}
#define TE_CALL(function, ...) te::check(function(__VA_ARGS__), #function)

[[noreturn]] inline void unfit(const std::string &message) { throw Failure{TE_BAD_DEVICE, message}; }

inline int attribute(CUdevice_attribute which) {
  CUdevice device;
  int value;
  TE_CALL(cuCtxGetDevice, &device);
  TE_CALL(cuDeviceGetAttribute, &value, which, device);
  return value;
}

inline int64_t resident_blocks(const Function &function, CUfunction handle) {
  int count;
  if (!function.cluster) {
    TE_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, handle, function.threads, function.shared_bytes);
    return int64_t(count) * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }
  CUlaunchAttribute cluster = {};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {function.cluster, 1, 1};
  const CUlaunchConfig config = {
      function.cluster, 1, 1, function.threads, 1, 1, function.shared_bytes, nullptr, &cluster, 1};
  TE_CALL(cuOccupancyMaxActiveClusters, &count, handle, &config);
  return int64_t(count) * function.cluster;
}

inline std::vector<Loaded> load(const Module &module) {
  const int version = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (module.ptx ? version < module.version : version != module.version)
    unfit(std::string("the kernel was compiled for ") + module.target + ", and this GPU is sm_" + text(version));
  const unsigned room = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  for (int k = 0; k < module.count; ++k)
    if (const unsigned bytes = module.functions[k].shared_bytes; bytes > room)
      unfit("a block needs " + text(bytes) + " bytes of shared memory, and this GPU has " + text(room));
#ifndef TE_FROM_SOURCE
  CUmodule code;  // never unloaded, since a CUDA graph may hold it
  TE_CALL(cuModuleLoadData, &code, version / 10 == module.version / 10 ? module.cubin : module.ptx);
#endif
  std::vector<Loaded> found;
  for (int k = 0; k < module.count; ++k) {
    const Function &function = module.functions[k];
    CUfunction handle;
#ifdef TE_FROM_SOURCE
    int registers;
    if (const cudaError_t error = cudaGetFuncBySymbol(&handle, reinterpret_cast<const void *>(function.linked)))
      throw Failure{TE_FAILED, std::string("cudaGetFuncBySymbol failed with ") + cudaGetErrorName(error)};
    TE_CALL(cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, handle);
    if (function.registers && cdiv(registers, 8) != cdiv(function.registers, 8))
      unfit(function.symbol + (" was built with " + text(registers)) + " registers, but its setmaxnreg needs " +
            text(function.registers));
#else
    TE_CALL(cuModuleGetFunction, &handle, code, function.symbol);
#endif
    TE_CALL(cuFuncSetAttribute, handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.shared_bytes);
    found.push_back({handle, resident_blocks(function, handle)});
    if (!found.back().resident_blocks) unfit(std::string("this GPU cannot hold a block of ") + function.symbol);
  }
  return found;
}

// Gathers the launches first, so that a refused call makes none.
class Call {
 public:
  explicit Call(const Module &module) : module_(module) {}

  int64_t resident_blocks(int function) { return loaded()[function].resident_blocks; }

  // The contiguous axis comes first. Strides are in bytes, of every other axis.
  CUtensorMap tensor_map(const Tensor &tensor, int type, int swizzle, std::initializer_list<int64_t> sizes,
                         std::initializer_list<int64_t> strides, std::initializer_list<cuuint32_t> box) {
    loaded();
    cuuint64_t all_sizes[5] = {}, all_strides[5] = {};
    const cuuint32_t ones[5] = {1, 1, 1, 1, 1};
    std::copy(sizes.begin(), sizes.end(), all_sizes);
    std::copy(strides.begin(), strides.end(), all_strides);
    alignas(128) CUtensorMap map;
    TE_CALL(cuTensorMapEncodeTiled, &map, CUtensorMapDataType(type), cuuint32_t(sizes.size()),
            const_cast<void *>(tensor.data), all_sizes, all_strides, box.begin(), ones, CU_TENSOR_MAP_INTERLEAVE_NONE,
            CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return map;
  }

  template <class... Arguments> void launch(int function, int64_t blocks, const Arguments &...arguments) {
    if (blocks > INT32_MAX) refuse("a grid can have " + text(INT32_MAX) + " tiles at most, got " + text(blocks));
    if (blocks <= 0) return;
    launches_.push_back({function, unsigned(blocks), arguments_.size()});
    (std::memcpy(arguments_.emplace_back().bytes, &arguments, sizeof arguments), ...);
  }

  void run(CUstream stream) {
    std::vector<void *> pointers;
    for (Argument &argument : arguments_) pointers.push_back(argument.bytes);
    for (const Launch &each : launches_) {
      const Function &function = module_.functions[each.function];
      TE_CALL(cuLaunchKernel, loaded()[each.function].handle, each.blocks, 1, 1, function.threads, 1, 1,
              function.shared_bytes, stream, pointers.data() + each.first_argument, nullptr);
    }
  }

 private:
  struct alignas(128) Argument {
    unsigned char bytes[sizeof(CUtensorMap)];
  };
  struct Launch {
    int function;
    unsigned blocks;
    size_t first_argument;
  };

  const std::vector<Loaded> &loaded() {
    static std::mutex mutex;
    static std::map<unsigned long long, std::vector<Loaded>> by_context;  // an id is never used twice
    if (loaded_) return *loaded_;
    CUcontext context = nullptr;
    unsigned long long id;
    if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
      unfit("this thread has no current GPU: call cudaSetDevice first");
    TE_CALL(cuCtxGetId, context, &id);
    const std::lock_guard<std::mutex> lock(mutex);
    if (!by_context.count(id)) by_context.emplace(id, load(module_));
    return *(loaded_ = &by_context.at(id));
  }

  const Module &module_;
  const std::vector<Loaded> *loaded_ = nullptr;
  std::vector<Launch> launches_;
  std::vector<Argument> arguments_;
};

thread_local std::string last_error;

template <class Plan> te_status run(const Module &module, CUstream stream, Plan plan) {
  last_error.clear();
  try {
    Call call(module);
    plan(call);
    call.run(stream);
    return TE_OK;
  } catch (Failure &failure) {
    last_error.swap(failure.message);
    return failure.status;
  } catch (const std::bad_alloc &) {
    last_error = "out of memory";
    return TE_FAILED;
  }
}
