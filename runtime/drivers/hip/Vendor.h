//===- Vendor.h - HIP, as drivers/gpu sees it -------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_HIP_VENDOR_H
#define TENON_RUNTIME_DRIVERS_HIP_VENDOR_H

#include "drivers/hip/Api.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"

#include <bit>
#include <optional>

namespace tenon::hip {

struct Vendor {
  using Address = hipDeviceptr_t;
  using Module = hipModule_t;
  using Entry = hipFunction_t;
  using Stream = hipStream_t;
  using CaptureId = unsigned long long;
  using Graph = hipGraph_t;
  using Executable = hipGraphExec_t;

  struct Gpu {
    int device;
    Address watched;
    uint64_t watchedId;
  };

  /// User objects do not: hipGraphExecUpdate gives an executable another
  /// graph's launches, but not its objects.
  static constexpr bool reportsEndOfGraph = false;

  static constexpr auto nonBlocking = streamNonBlocking;
  static constexpr auto notCapturing = hipStreamCaptureStatusNone;
  static constexpr auto capturing = hipStreamCaptureStatusActive;
  static constexpr auto threadLocalCapture = hipStreamCaptureModeThreadLocal;
  static constexpr auto relaxedCapture = hipStreamCaptureModeRelaxed;

  static constexpr auto &unload = api.hipModuleUnload;
  static constexpr auto &allocate = api.hipMalloc;
  static constexpr auto &free = api.hipFree;
  static constexpr auto &setWords = api.hipMemsetD32Async;
  static constexpr auto &createStream = api.hipStreamCreateWithFlags;
  static constexpr auto &destroyStream = api.hipStreamDestroy;
  static constexpr auto &synchronize = api.hipStreamSynchronize;
  static constexpr auto &beginCapture = api.hipStreamBeginCapture;
  static constexpr auto &endCapture = api.hipStreamEndCapture;
  static constexpr auto &getCaptureInfo = api.hipStreamGetCaptureInfo_v2;
  static constexpr auto &exchangeCaptureMode =
      api.hipThreadExchangeStreamCaptureMode;
  static constexpr auto &instantiate = api.hipGraphInstantiateWithFlags;
  static constexpr auto &launchGraph = api.hipGraphLaunch;
  static constexpr auto &destroyGraph = api.hipGraphDestroy;
  static constexpr auto &destroyExecutable = api.hipGraphExecDestroy;
  static constexpr auto &createEvent = api.hipEventCreateWithFlags;
  static constexpr auto &recordEvent = api.hipEventRecord;
  static constexpr auto &getElapsedTime = api.hipEventElapsedTime;
  static constexpr auto &destroyEvent = api.hipEventDestroy;

  static llvm::Error retainGpu(Gpu &gpu, int device) {
    gpu.device = device;
    return llvm::Error::success();
  }

  static llvm::Error watchForReset(Gpu &gpu, Address memory) {
    gpu.watched = memory;
    return getAllocationId(memory).moveInto(gpu.watchedId);
  }

  /// HIP has no ids of contexts, but it has of allocations.
  static bool wasReset(Gpu gpu) {
    return gpu.watched && llvm::expectedToOptional(
                              getAllocationId(gpu.watched)) != gpu.watchedId;
  }

  static llvm::Error copy(Address to, Address from, size_t bytes) {
    return api.hipMemcpy(to, from, bytes, hipMemcpyDefault);
  }

  static llvm::Error runOn(Gpu gpu, llvm::function_ref<llvm::Error()> body) {
    if (wasReset(gpu))
      return gpu::makeResetError();
    int current = 0;
    if (auto error = api.hipGetDevice(&current))
      return error;
    if (current == gpu.device)
      return body();

    if (auto error = api.hipSetDevice(gpu.device))
      return error;
    llvm::scope_exit restore(
        [&] { llvm::consumeError(api.hipSetDevice(current)); });
    return body();
  }

  /// ROCm 6 has no stream ids. But a handle is the stream's address, and HIP
  /// frees a stream only once its work is done.
  static llvm::Expected<std::optional<uint64_t>> identify(Stream stream) {
    auto handle = std::bit_cast<uintptr_t>(stream);
    if (handle == streamPerThread)
      return std::nullopt;
    return handle;
  }

  static llvm::Expected<bool> knowsAddress(const void *address) {
    hipPointerAttribute_t attributes{};
    if (auto error = api.hipPointerGetAttributes(&attributes, address))
      return error;
    return attributes.type != hipMemoryTypeUnregistered;
  }

  static bool allocatesBesideCapture() {
    constexpr int rocm62 = 60'200'000;
    int version = 0;
    return !llvm::errorToBool(api.hipRuntimeGetVersion(&version)) &&
           version >= rocm62;
  }

private:
  static llvm::Expected<uint64_t> getAllocationId(Address memory) {
    uint64_t id = 0;
    if (auto error = api.hipPointerGetAttribute(
            &id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, memory))
      return error;
    return id;
  }
};

} // namespace tenon::hip

#endif // TENON_RUNTIME_DRIVERS_HIP_VENDOR_H
