//===- HipHeaderTest.cpp - Compiles only if Tenon agrees with HIP ---------===//

#include "HeaderTest.h"
#include "drivers/hip/Types.h"

#include <bit>
#include <hip/hip_runtime_api.h>

// Some names are overloaded, and a cast finds the one with this very type.
#define TENON_HIP_FUNCTION(result, symbol, ...)                                \
  static_assert(sizeof(static_cast<result (*)(__VA_ARGS__)>(symbol)));         \
  NOT_REDIRECTED(symbol, #symbol);
#include "drivers/hip/Api.def"

namespace ours = tenon::hip;

SAME_VALUE(hipSuccess);
SAME_VALUE(hipErrorNoDevice);
SAME_VALUE(hipErrorInvalidDevice);
SAME_VALUE(hipMemcpyDefault);
SAME_VALUE(hipMemoryTypeUnregistered);
SAME_VALUE(HIP_POINTER_ATTRIBUTE_BUFFER_ID);
SAME_VALUE(hipStreamCaptureStatusNone);
SAME_VALUE(hipStreamCaptureStatusActive);
SAME_VALUE(hipStreamCaptureModeThreadLocal);
SAME_VALUE(hipStreamCaptureModeRelaxed);
static_assert(hipStreamNonBlocking == ours::streamNonBlocking);

SAME_TYPE(hipDeviceptr_t);
SAME_LAYOUT(hipModule_t);
SAME_LAYOUT(hipFunction_t);
SAME_LAYOUT(hipStream_t);
SAME_LAYOUT(hipEvent_t);
SAME_LAYOUT(hipGraph_t);
SAME_LAYOUT(hipGraphNode_t);
SAME_LAYOUT(hipGraphExec_t);
SAME_LAYOUT(hipError_t);
SAME_LAYOUT(hipMemcpyKind);
SAME_LAYOUT(hipPointer_attribute);
SAME_LAYOUT(hipStreamCaptureStatus);
SAME_LAYOUT(hipStreamCaptureMode);

SAME_LAYOUT(hipPointerAttribute_t);
SAME_FIELD(hipPointerAttribute_t, type);

SAME_LAYOUT(hipDeviceProp_tR0600);
SAME_FIELD(hipDeviceProp_tR0600, multiProcessorCount);
SAME_FIELD(hipDeviceProp_tR0600, integrated);
SAME_FIELD(hipDeviceProp_tR0600, memoryClockRate);
SAME_FIELD(hipDeviceProp_tR0600, memoryBusWidth);
SAME_FIELD(hipDeviceProp_tR0600, l2CacheSize);
SAME_FIELD(hipDeviceProp_tR0600, gcnArchName);

// A pointer made from a number is no constant expression.
int main() {
  return std::bit_cast<uintptr_t>(hipStreamPerThread) != ours::streamPerThread;
}
