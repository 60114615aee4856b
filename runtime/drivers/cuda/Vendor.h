//===- Vendor.h - CUDA, as drivers/gpu sees it ------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_CUDA_VENDOR_H
#define TENON_RUNTIME_DRIVERS_CUDA_VENDOR_H

#include "drivers/cuda/Api.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"

#include <bit>
#include <optional>

namespace tenon::cuda {

struct Vendor {
  using Address = CUdeviceptr;
  using Module = CUmodule;
  using Entry = CUfunction;
  using Stream = CUstream;
  using CaptureId = uint64_t;
  using Graph = CUgraph;
  using Executable = CUgraphExec;

  /// What a thread makes current, from one reset of the device to the next.
  struct Gpu {
    CUcontext context; ///< The same after a reset.
    unsigned long long id;
  };

  /// Whether `atEndOfGraph` exists.
  static constexpr bool reportsEndOfGraph = true;

  static constexpr auto nonBlocking = CU_STREAM_NON_BLOCKING;
  static constexpr auto notCapturing = CU_STREAM_CAPTURE_STATUS_NONE;
  static constexpr auto capturing = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  static constexpr auto threadLocalCapture =
      CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  static constexpr auto relaxedCapture = CU_STREAM_CAPTURE_MODE_RELAXED;

  static constexpr auto &unload = api.cuModuleUnload;
  static constexpr auto &allocate = api.cuMemAlloc_v2;
  static constexpr auto &free = api.cuMemFree_v2;
  static constexpr auto &copy = api.cuMemcpy;
  static constexpr auto &setWords = api.cuMemsetD32Async;
  static constexpr auto &createStream = api.cuStreamCreate;
  static constexpr auto &destroyStream = api.cuStreamDestroy_v2;
  static constexpr auto &synchronize = api.cuStreamSynchronize;
  static constexpr auto &beginCapture = api.cuStreamBeginCapture_v2;
  static constexpr auto &endCapture = api.cuStreamEndCapture;
  static constexpr auto &getCaptureInfo = api.cuStreamGetCaptureInfo_v2;
  static constexpr auto &exchangeCaptureMode =
      api.cuThreadExchangeStreamCaptureMode;
  static constexpr auto &instantiate = api.cuGraphInstantiateWithFlags;
  static constexpr auto &launchGraph = api.cuGraphLaunch;
  static constexpr auto &destroyGraph = api.cuGraphDestroy;
  static constexpr auto &destroyExecutable = api.cuGraphExecDestroy;
  static constexpr auto &createEvent = api.cuEventCreate;
  static constexpr auto &recordEvent = api.cuEventRecord;
  static constexpr auto &getElapsedTime = api.cuEventElapsedTime;
  static constexpr auto &destroyEvent = api.cuEventDestroy_v2;

  static llvm::Error retainGpu(Gpu &gpu, int device) {
    if (auto error = api.cuDevicePrimaryCtxRetain(&gpu.context, device))
      return error;
    return api.cuCtxGetId(gpu.context, &gpu.id);
  }

  /// Offers memory that only a reset will free, for `wasReset` to look at.
  static llvm::Error watchForReset(Gpu &, Address) {
    return llvm::Error::success();
  }

  static bool wasReset(Gpu gpu) {
    unsigned long long id = 0;
    return api.cuCtxGetId.address(gpu.context, &id) != CUDA_SUCCESS ||
           id != gpu.id;
  }

  /// Calls `body` with `gpu` current, then restores the thread's own. Fails if
  /// `gpu` was reset.
  static llvm::Error runOn(Gpu gpu, llvm::function_ref<llvm::Error()> body) {
    if (wasReset(gpu))
      return gpu::makeResetError();
    CUcontext current = nullptr;
    if (auto error = api.cuCtxGetCurrent(&current))
      return error;
    if (current == gpu.context)
      return body();

    if (auto error = api.cuCtxPushCurrent_v2(gpu.context))
      return error;
    llvm::scope_exit pop(
        [&] { llvm::consumeError(api.cuCtxPopCurrent_v2(&gpu.context)); });
    return body();
  }

  /// A number, if there is one, that no other stream with unfinished work has.
  static llvm::Expected<std::optional<uint64_t>> identify(Stream stream) {
    // A destroyed stream's handle is reused while its kernels may still run.
    unsigned long long id = 0;
    if (auto error = api.cuStreamGetId(stream, &id))
      return error;
    return id;
  }

  /// Whether the vendor allocated or registered the memory at `address`.
  static llvm::Expected<bool> knowsAddress(const void *address) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned memoryType = 0;
    void *answer = &memoryType;
    if (auto error = api.cuPointerGetAttributes(
            1, &attribute, &answer, std::bit_cast<CUdeviceptr>(address)))
      return error;
    return memoryType != 0;
  }

  /// Whether an allocation in relaxed mode leaves every capture intact.
  static bool allocatesBesideCapture() { return true; }

  /// Calls `release`, maybe on a thread of the vendor's, once `graph`, its
  /// copies and their launches are all gone; or at once, if it fails.
  static llvm::Error atEndOfGraph(Graph graph, CUhostFn release, void *data) {
    CUuserObject object = nullptr;
    if (auto error = api.cuUserObjectCreate(
            &object, data, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
      release(data);
      return error;
    }
    if (auto error = api.cuGraphRetainUserObject(graph, object, 1,
                                                 CU_GRAPH_USER_OBJECT_MOVE))
      return llvm::joinErrors(std::move(error),
                              api.cuUserObjectRelease(object, 1));
    return llvm::Error::success();
  }
};

} // namespace tenon::cuda

#endif // TENON_RUNTIME_DRIVERS_CUDA_VENDOR_H
