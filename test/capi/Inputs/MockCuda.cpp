//===- MockCuda.cpp - A libcuda that prints what it is asked --------------===//

#include "MockCuda.h"
#include "Mock.h"

#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): cuda.h's names.
namespace tenon::cuda {

struct CUctx_st {
  int gpu;
  int resets = 0; ///< When it was last retained.
};
struct CUfunc_st {
  CUcontext context;
  int parameters = 0;
};
struct CUmod_st : mock::Module {
  explicit CUmod_st(CUcontext context)
      : Module(context->gpu), function{context} {}

  CUfunc_st function;
};

constexpr CUresult outOfMemory{2}, notInitialized{3}, invalidContext{201},
    destroyedContext{709}, notWhileCapturing{900};

static std::array<CUctx_st, 2> primaries = {{{0}, {1}}};
/// A thread starts with the null context at the bottom.
static thread_local std::array<CUcontext, 4> contextStack;
static thread_local int depth = 0;
static thread_local auto captureMode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;

static CUresult checkUnsafeCall() {
  if (depth == 0)
    return invalidContext;
  bool isAllowed = !mock::isAnyStreamCapturing() ||
                   captureMode == CU_STREAM_CAPTURE_MODE_RELAXED;
  return isAllowed ? CUDA_SUCCESS : notWhileCapturing;
}

template <typename T, typename Value>
static CUresult give(T *result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text) {
  return give(text, "refused by the mock");
}

CUresult cuDeviceGetCount(int *count) {
  return mock::wasUsedByParent() ? notInitialized : give(count, 2);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return give(device, ordinal);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice) {
  // By default, a compute capability that has no record of its own.
  int major = 9, minor = 5, units = 100, megahertz = 2619, bits = 5120;
  int cacheMiB = 50;
  if (const char *card = std::getenv("MOCK_CUDA_CARD"))
    std::sscanf(card, "%d.%d,%d,%d,%d,%d", &major, &minor, &units, &megahertz,
                &bits, &cacheMiB);
  const std::map<CUdevice_attribute, int> attributes = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, major},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, minor},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, units},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, megahertz * 1000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, bits},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, cacheMiB << 20},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10}};
  return give(value, attributes.at(name));
}

/// After a reset, this makes a new context with the old handle.
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  primaries.at(device).resets = mock::countResets(device);
  return give(context, &primaries[device]);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return give(context, contextStack[depth]);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  auto [gpu, resets] = *context;
  return resets == mock::countResets(gpu)
             ? give(id, 1 + gpu + resets * primaries.size())
             : destroyedContext;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  contextStack.at(++depth) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  return give(context, contextStack[depth--]);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned,
                            CUjit_option *, void **) {
  std::string_view ptx = static_cast<const char *>(image);
  mock::print("load for %.5s\n", &ptx[ptx.find(".target sm_") + 8]);
  ptx.remove_prefix(ptx.find(".entry"));
  ptx = ptx.substr(0, ptx.find(')'));
  *module = new CUmod_st(contextStack[depth]);
  for (size_t at = 0; (at = ptx.find(".param", at + 1)) != ptx.npos;)
    ++(*module)->function.parameters;
  return checkUnsafeCall();
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *) {
  *function = &module->function;
  return checkUnsafeCall();
}

CUresult cuModuleUnload(CUmodule module) {
  mock::print("unload\n");
  bool isOwn = module->function.context == contextStack[depth];
  delete module;
  return isOwn ? checkUnsafeCall() : invalidContext;
}

/// A map starts with the complement of its address, to tell it from a pointer.
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType, uint32_t,
                                void *address, const uint64_t *,
                                const uint64_t *, const uint32_t *,
                                const uint32_t *, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  ++mock::tensorMapCount;
  return give(map->opaque, ~reinterpret_cast<uint64_t>(address));
}

static void printLaunch(const CUlaunchConfig &config, CUfunction function,
                        void **parameters) {
  mock::print("launch%s", config.numAttrs != 0 ? " overlapping" : "");
  for (int i = 0; i < function->parameters; ++i) {
    uint64_t word = *static_cast<uint64_t *>(parameters[i]);
    if (auto slot = mock::findSlot(function->context->gpu, word))
      mock::print(" with slot %" PRIu64, *slot);
    if (auto offset = mock::findOffset(~word))
      mock::print(" with a map at %" PRIu64, *offset);
  }
  mock::print("\n");
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **) {
  ++mock::launchCount;
  if (!mock::isQuiet)
    printLaunch(*config, function, parameters);
  return function->context == contextStack[depth] ? CUDA_SUCCESS
                                                  : invalidContext;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  if (CUresult refusal = checkUnsafeCall())
    return refusal;
  if (mock::isOutOfMemory)
    return outOfMemory;
  void *memory = mock::allocateOn(contextStack[depth]->gpu, bytes);
  return give(address, reinterpret_cast<uintptr_t>(memory));
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  mock::free(std::bit_cast<void *>(address));
  return checkUnsafeCall();
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned, size_t, CUstream) {
  bool isPool = mock::findSlot(contextStack[depth]->gpu, address).has_value();
  mock::print("zero the %s\n", isPool ? "pool" : "workspace");
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute *, void **answers,
                                CUdeviceptr address) {
  constexpr unsigned deviceMemory = 2;
  ++mock::addressQueryCount;
  return give(static_cast<unsigned *>(*answers),
              mock::findOffset(address) ? deviceMemory : 0);
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  return give(stream, mock::createStream());
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  mock::destroyStream(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) {
  mock::print("synchronize\n");
  return checkUnsafeCall();
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  return give(id, mock::getStreamId(stream));
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream,
                                   CUstreamCaptureStatus *status, uint64_t *id,
                                   CUgraph *graph, const CUgraphNode **,
                                   size_t *) {
  give(graph, mock::getCapture(stream));
  if (!*graph)
    return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
  *id = mock::getCaptureId(*graph);
  return give(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy,
                            unsigned, unsigned) {
  return give(object, mock::createUserObject(destroy, data));
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned,
                                 unsigned) {
  mock::moveToGraph(graph, object);
  return CUDA_SUCCESS;
}

} // namespace tenon::cuda
// NOLINTEND(readability-identifier-naming)

const tenon_location tenon::mock::firstGpu = {TENON_LOCATION_CUDA, 0};
const char *const tenon::mock::secondGpu = "cuda:1";
const char *const tenon::mock::absentGpu = "cuda:2";

bool tenon::mock::isThreadRestored() { return cuda::depth == 0; }
