// Holds a call's tensors to what the kernel was compiled for.

struct Failure {
  te_status status;
  std::string message;
};

[[noreturn]] inline void refuse(const std::string &message) { throw Failure{TE_BAD_ARGUMENT, message}; }

template <class T> std::string text(T number) {
  if constexpr (is_real<T>) {
    char digits[32];
    std::snprintf(digits, sizeof digits, sizeof(T) == 8 ? "%.15g" : "%.7g", double(number));
    return digits;
  } else {
    return std::to_string(number);
  }
}

inline std::string listed(const int64_t *numbers, int count) {
  std::string found = "(";
  for (int k = 0; k < count; ++k) found += (k ? ", " : "") + text(numbers[k]);
  return found + ")";
}

struct Assumed {
  const char *name;
  te_dtype dtype;
  const char *dtype_name;
  int element_bytes, rank;
  int contiguous;  // the axis whose stride is one element, or -1
  int align;       // bytes that divide the address, and every other axis's stride
  int multiple;    // bytes that divide the length of the contiguous axis
  bool forward;    // it is not empty, and every stride is positive and under 2**40 bytes
  int64_t longest;  // extent
};

struct Tensor : te_tensor {
  const char *name;
  int64_t element_bytes;

  Tensor(const te_tensor &given, const Assumed &assumed)
      : te_tensor(given), name(assumed.name), element_bytes(assumed.element_bytes) {
    if (dtype != assumed.dtype) refuse(name + std::string(" must have dtype ") + assumed.dtype_name);
    if (rank != assumed.rank) refuse(name + (" must have rank " + text(assumed.rank) + ", got ") + text(rank));
    const auto fail = [&](const std::string &rule) {
      refuse(name + (" must " + rule) + ", got shape " + listed(shape, rank) + " and strides " +
             listed(given.strides, rank));
    };
    double reach = 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (shape[axis] < 0 || shape[axis] > assumed.longest) fail("have extents from 0 to " + text(assumed.longest));
      if (shape[axis] == 1) strides[axis] = 0;
      reach += std::fabs(double(strides[axis])) * double(std::max<int64_t>(shape[axis], 1) * element_bytes);
    }
    if (reach > 0x1p60) fail("span under 2**60 bytes");
    if (is_empty() && assumed.forward) fail("not be empty, as it was compiled");
    if (!is_empty() && !data) refuse(name + std::string(" has a null pointer"));
    if (address() % assumed.align)
      refuse(name + (" must start at a multiple of " + text(assumed.align)) + " bytes, as it was compiled, but is " +
             text(address() % assumed.align) + " past one");
    if (const int axis = assumed.contiguous; axis >= 0) {
      if (shape[axis] > 1 && strides[axis] != 1) fail("be contiguous along axis " + text(axis) + ", as it was compiled");
      if (shape[axis] * element_bytes % assumed.multiple)
        fail("have a multiple of " + text(assumed.multiple / element_bytes) + " elements along axis " + text(axis) +
             ", as it was compiled");
    }
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t bytes = strides[axis] * element_bytes;
      if (shape[axis] <= 1 || axis == assumed.contiguous) continue;
      if (bytes % assumed.align)
        fail("have a stride along axis " + text(axis) + " that is a multiple of " + text(assumed.align) +
             " bytes, as it was compiled");
      if (assumed.forward && (bytes <= 0 || bytes >> 40))
        fail("have positive strides under 2**40 bytes, as it was compiled");
    }
  }

  int64_t address() const { return int64_t(reinterpret_cast<uintptr_t>(data)); }
  bool is_empty() const { return std::count(shape, shape + rank, 0) > 0; }

  // The address of its lowest byte, or of its highest.
  wide end(bool highest) const {
    wide found = address() + (highest ? element_bytes - 1 : 0);
    for (int axis = 0; axis < rank; ++axis)
      if ((strides[axis] > 0) == highest) found += wide(shape[axis] - 1) * strides[axis] * element_bytes;
    return found;
  }

  // The part at some indices, given as (axis, index), with the other axes in this order.
  Tensor part(std::initializer_list<std::pair<int, int64_t>> fixed, std::initializer_list<int> axes) const {
    Tensor found = *this;
    found.rank = 0;
    for (int axis : axes) found.shape[found.rank] = shape[axis], found.strides[found.rank++] = strides[axis];
    for (auto [axis, index] : fixed) {
      if (index < 0 || index >= shape[axis]) found.shape[0] = 0, found.rank = 1;
      else found.data = reinterpret_cast<const void *>(found.address() + index * strides[axis] * element_bytes);
    }
    return found;
  }
};

// Whether a sum of steps, each taken from 0 to its `most` times, can be `target`. If that is hard to tell, it can.
class Steps {
 public:
  void add(int64_t step, int64_t most) {
    if (step && most) steps_[std::abs(step)] += most, total_ += wide(std::abs(step)) * most;
  }
  bool reach(wide target) {
    budget_ = 100000;
    return reach(steps_.rbegin(), target, total_);
  }

 private:
  using Map = std::map<int64_t, int64_t>;
  bool reach(Map::reverse_iterator at, wide target, wide total) {
    if (target < 0 || target > total) return false;
    if (at == steps_.rend() || --budget_ < 0) return true;
    const auto [step, most] = *at;
    const wide rest = total - wide(step) * most;
    for (wide count = std::min<wide>(most, target / step); count >= 0 && target - count * step <= rest; --count)
      if (reach(std::next(at), target - count * step, rest)) return true;
    return false;
  }
  Map steps_;
  wide total_ = 0;
  int budget_ = 0;
};

inline void check_own_elements(const Tensor &tensor) {
  if (tensor.is_empty()) return;
  // Two indices that meet first differ along some axis, and the later axes make up for that.
  for (int first = 0; first < tensor.rank; ++first) {
    wide back = -wide(std::abs(tensor.strides[first]));
    for (int axis = first + 1; axis < tensor.rank; ++axis)
      back += wide(std::abs(tensor.strides[axis])) * (tensor.shape[axis] - 1);
    if (tensor.shape[first] < 2 || back < 0) continue;
    Steps steps;
    steps.add(tensor.strides[first], tensor.shape[first] - 2);
    for (int axis = first + 1; axis < tensor.rank; ++axis) steps.add(tensor.strides[axis], 2 * (tensor.shape[axis] - 1));
    if (steps.reach(back))
      refuse(tensor.name + (" is written, but with shape " + listed(tensor.shape, tensor.rank)) + " and strides " +
             listed(tensor.strides, tensor.rank) + " it overlaps itself");
  }
}

inline bool ranges_meet(const Tensor &a, const Tensor &b) {
  return !a.is_empty() && !b.is_empty() && a.end(false) <= b.end(true) && b.end(false) <= a.end(true);
}

inline void check_apart(const Tensor &written, const Tensor &other) {
  if (ranges_meet(written, other))
    refuse(written.name + std::string(" is written, and was not compiled to overlap ") + other.name);
}

inline bool share_memory(const Tensor &a, const Tensor &b) {
  if (!ranges_meet(a, b)) return false;
  Steps steps;
  for (const Tensor *each : {&a, &b}) {
    steps.add(1, each->element_bytes - 1);
    for (int axis = 0; axis < each->rank; ++axis)
      steps.add(each->strides[axis] * each->element_bytes, each->shape[axis] - 1);
  }
  return steps.reach(b.end(true) - a.end(false));
}

inline bool are_same(const Tensor &a, const Tensor &b) {
  return a.data == b.data && a.element_bytes == b.element_bytes && a.rank == b.rank &&
         std::equal(a.shape, a.shape + a.rank, b.shape) && std::equal(a.strides, a.strides + a.rank, b.strides);
}
