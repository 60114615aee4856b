//===- Types.h - The part of HIP's header that Tenon needs ------*- C++ -*-===//
//
// Declared here so that Tenon builds without ROCm. Where there are headers, a
// test compares this file and Api.def with hip_runtime_api.h.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_HIP_TYPES_H
#define TENON_RUNTIME_DRIVERS_HIP_TYPES_H

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size)
namespace tenon::hip {

using hipDeviceptr_t = void *;
using hipModule_t = struct ihipModule_t *;
using hipFunction_t = struct ihipModuleSymbol_t *;
using hipStream_t = struct ihipStream_t *;
using hipEvent_t = struct ihipEvent_t *;
using hipGraph_t = struct ihipGraph *;
using hipGraphNode_t = struct hipGraphNode *;
using hipGraphExec_t = struct hipGraphExec *;

enum hipError_t : int {
  hipSuccess = 0,
  hipErrorNoDevice = 100,
  hipErrorInvalidDevice = 101,
};

enum hipMemcpyKind : int { hipMemcpyDefault = 4 };

enum hipMemoryType : int { hipMemoryTypeUnregistered = 0 };

enum hipPointer_attribute : int { HIP_POINTER_ATTRIBUTE_BUFFER_ID = 7 };

enum hipStreamCaptureStatus : int {
  hipStreamCaptureStatusNone = 0,
  hipStreamCaptureStatusActive = 1,
};

enum hipStreamCaptureMode : int {
  hipStreamCaptureModeThreadLocal = 1,
  hipStreamCaptureModeRelaxed = 2,
};

// Macros in HIP's header, and so named differently here.
constexpr unsigned streamNonBlocking = 1;
constexpr uintptr_t streamPerThread = 2;

struct alignas(8) hipPointerAttribute_t {
  hipMemoryType type;
  std::byte after[28];
};

/// The layout since ROCm 6.0.
struct alignas(8) hipDeviceProp_tR0600 {
  std::byte before[388];
  int multiProcessorCount; ///< On RDNA, pairs of compute units.
  int kernelExecTimeoutEnabled;
  int integrated;
  std::byte limits[208];
  int memoryClockRate; ///< In kHz.
  int memoryBusWidth;
  int l2CacheSize;
  std::byte between[540];
  char gcnArchName[256]; ///< "gfx90a:sramecc+:xnack-".
  std::byte after[56];
};

} // namespace tenon::hip
// NOLINTEND(readability-identifier-naming, performance-enum-size)

#endif // TENON_RUNTIME_DRIVERS_HIP_TYPES_H
