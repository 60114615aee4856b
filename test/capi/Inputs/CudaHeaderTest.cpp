//===- CudaHeaderTest.cpp - Compiles only if Tenon agrees with cuda.h -----===//

#include "HeaderTest.h"
#include "drivers/cuda/Types.h"

// With this, cuda.h declares every version of a function that the driver
// exports, each under its exported name, and not only the latest.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#define TENON_CUDA_FUNCTION(symbol, ...)                                       \
  static_assert(std::is_same_v<decltype(symbol), CUresult(__VA_ARGS__)>);      \
  NOT_REDIRECTED(symbol, #symbol);
#include "drivers/cuda/Api.def"

namespace ours = tenon::cuda;

SAME_VALUE(CUDA_SUCCESS);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_VALUE(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(CU_TENSOR_MAP_DATA_TYPE_UINT8);
SAME_VALUE(CU_TENSOR_MAP_DATA_TYPE_UINT16);
SAME_VALUE(CU_TENSOR_MAP_DATA_TYPE_UINT32);
SAME_VALUE(CU_TENSOR_MAP_DATA_TYPE_UINT64);
SAME_VALUE(CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
SAME_VALUE(CU_TENSOR_MAP_INTERLEAVE_NONE);
SAME_VALUE(CU_TENSOR_MAP_SWIZZLE_128B);
SAME_VALUE(CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
SAME_VALUE(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
SAME_VALUE(CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(CU_JIT_ERROR_LOG_BUFFER);
SAME_VALUE(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME_VALUE(CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME_VALUE(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME_VALUE(CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME_VALUE(CU_STREAM_NON_BLOCKING);
SAME_VALUE(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME_VALUE(CU_GRAPH_USER_OBJECT_MOVE);

SAME_TYPE(CUdevice);
SAME_TYPE(CUdeviceptr);
SAME_TYPE(CUhostFn);
SAME_LAYOUT(CUcontext);
SAME_LAYOUT(CUmodule);
SAME_LAYOUT(CUfunction);
SAME_LAYOUT(CUstream);
SAME_LAYOUT(CUevent);
SAME_LAYOUT(CUgraph);
SAME_LAYOUT(CUgraphNode);
SAME_LAYOUT(CUgraphExec);
SAME_LAYOUT(CUuserObject);
SAME_LAYOUT(CUresult);
SAME_LAYOUT(CUdevice_attribute);
SAME_LAYOUT(CUpointer_attribute);
SAME_LAYOUT(CUjit_option);
SAME_LAYOUT(CUstreamCaptureStatus);
SAME_LAYOUT(CUstreamCaptureMode);
SAME_LAYOUT(CUlaunchAttributeID);
SAME_LAYOUT(CUfunction_attribute);
// CUDA 13 raised its alignment.
static_assert(sizeof(ours::CUtensorMap) == sizeof(CUtensorMap) &&
              alignof(ours::CUtensorMap) % alignof(CUtensorMap) == 0);
SAME_LAYOUT(CUtensorMapDataType);
SAME_LAYOUT(CUtensorMapInterleave);
SAME_LAYOUT(CUtensorMapSwizzle);
SAME_LAYOUT(CUtensorMapL2promotion);
SAME_LAYOUT(CUtensorMapFloatOOBfill);

SAME_LAYOUT(CUlaunchAttribute);
SAME_FIELD(CUlaunchAttribute, id);
SAME_FIELD(CUlaunchAttribute, value);
static_assert(offsetof(CUlaunchAttributeValue,
                       programmaticStreamSerializationAllowed) == 0);

SAME_LAYOUT(CUlaunchConfig);
SAME_FIELD(CUlaunchConfig, gridDimX);
SAME_FIELD(CUlaunchConfig, gridDimY);
SAME_FIELD(CUlaunchConfig, gridDimZ);
SAME_FIELD(CUlaunchConfig, blockDimX);
SAME_FIELD(CUlaunchConfig, blockDimY);
SAME_FIELD(CUlaunchConfig, blockDimZ);
SAME_FIELD(CUlaunchConfig, sharedMemBytes);
SAME_FIELD(CUlaunchConfig, hStream);
SAME_FIELD(CUlaunchConfig, attrs);
SAME_FIELD(CUlaunchConfig, numAttrs);
