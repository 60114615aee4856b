//===- Harness.h - Tenon and CUDA, as an application uses them --*- C++ -*-===//

#ifndef TENON_BENCHMARKS_LAUNCH_HARNESS_H
#define TENON_BENCHMARKS_LAUNCH_HARNESS_H

#include "tenon_internal.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <string>
#include <vector>

namespace tenon::harness {

[[noreturn]] inline void fail(const std::string &message) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::_Exit(1);
}

inline void must(tenon_error *error) {
  if (error)
    fail(tenon_error_get_message(error));
}

/// A function of the libcuda that Tenon has loaded. It is passed its arguments
/// as they are, so their types must be exact.
class Cuda {
public:
  explicit Cuda(const char *name)
      : name(name), address(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name)) {
    if (!address)
      fail(dlerror());
  }

  template <typename... Arguments>
  int call(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

  template <typename... Arguments>
  void operator()(Arguments... arguments) const {
    if (int result = call(arguments...))
      fail(std::string(name) + " gave CUDA error " + std::to_string(result));
  }

private:
  const char *name;
  void *address;
};

inline bool isCuda(const tenon_device *device) {
  return tenon_device_get_location(device).type == TENON_LOCATION_CUDA;
}

/// Makes a GPU current for a scope. Tenon itself needs none to be.
class Current {
public:
  explicit Current(const tenon_device *device) {
    Cuda("cuDevicePrimaryCtxRetain")(&context,
                                     tenon_device_get_location(device).id);
    Cuda("cuCtxPushCurrent_v2")(context);
  }
  Current(const Current &) = delete;
  Current &operator=(const Current &) = delete;
  ~Current() { Cuda("cuCtxPopCurrent_v2")(&context); }

private:
  void *context = nullptr;
};

/// One that does not wait for the default stream.
inline void *createStream(const tenon_device *device) {
  constexpr unsigned nonBlocking = 1;
  Current current(device);
  void *stream = nullptr;
  Cuda("cuStreamCreate")(&stream, nonBlocking);
  return stream;
}

/// The graph of what `enqueue` launches on `stream`.
template <typename Enqueue>
void *capture(const tenon_device *device, void *stream, Enqueue enqueue) {
  constexpr int threadLocal = 1;
  Current current(device);
  Cuda("cuStreamBeginCapture_v2")(stream, threadLocal);
  enqueue();
  void *graph = nullptr;
  Cuda("cuStreamEndCapture")(stream, &graph);
  return graph;
}

/// An array on a device.
template <typename T>
class Array {
public:
  Array(tenon_device *device, const std::vector<T> &values)
      : count(values.size()), memory(nullptr, Free{device}) {
    void *address = nullptr;
    must(tenon_internal_allocate(device, count * sizeof(T), &address));
    memory.reset(address);
    write(values);
  }

  void *data() const { return memory.get(); }
  size_t size() const { return count; }

  void write(const std::vector<T> &values) { copy(data(), values.data()); }
  std::vector<T> read() const {
    std::vector<T> values(count);
    copy(values.data(), data());
    return values;
  }

private:
  struct Free {
    void operator()(void *address) const {
      tenon_internal_free(device, address);
    }
    tenon_device *device;
  };

  void copy(void *to, const void *from) const {
    must(tenon_internal_copy(memory.get_deleter().device, to, from,
                             count * sizeof(T)));
  }

  size_t count;
  std::unique_ptr<void, Free> memory;
};

} // namespace tenon::harness

#endif // TENON_BENCHMARKS_LAUNCH_HARNESS_H
