//===- MockHip.cpp - A libamdhip64 that checks what it is asked -----------===//
//
// A thread starts on the second GPU. It prints calls on
// stdout, and each launch's arguments on stderr. The environment may set:
//
//   MOCK_HIP_CHIP           the chip
//   MOCK_HIP_REPORTED_CHIP  another name for it to report
//   MOCK_HIP_FIRST_CHIP     the name that only the first GPU reports
//   MOCK_HIP_VERSION        what hipRuntimeGetVersion gives
//
//===----------------------------------------------------------------------===//

#include "CodeObject.h"
#include "Mock.h"
#include "drivers/hip/Types.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): HIP's names.
namespace tenon::hip {

#define TENON_HIP_FUNCTION(result, symbol, ...)                                \
  extern "C" [[gnu::visibility("default")]] result symbol(__VA_ARGS__);
#include "drivers/hip/Api.def"

struct ihipModuleSymbol_t : mock::KernelInfo {
  int device;
};
struct ihipModule_t : mock::Module {
  using Module::Module;

  std::vector<ihipModuleSymbol_t> kernels;
};

constexpr hipError_t refused{1};
constexpr int firstDevice = 1;

static thread_local int currentDevice = firstDevice;
static thread_local auto captureMode = hipStreamCaptureModeThreadLocal;
static thread_local std::string refusal;
static thread_local hipError_t lastError = hipSuccess;

static const char *getSetting(const char *name, const char *fallback) {
  const char *value = std::getenv(name);
  return value ? value : fallback;
}

static const llvm::StringRef chip =
    getSetting("MOCK_HIP_CHIP", "gfx90a:sramecc+:xnack-");

static hipError_t refuse(std::string reason) {
  refusal = std::move(reason);
  return lastError = refused;
}

static hipError_t checkUnsafeCall() {
  if (mock::isAnyStreamCapturing() &&
      captureMode != hipStreamCaptureModeRelaxed)
    return refuse("not during a capture");
  return hipSuccess;
}

template <typename T, typename Value>
static hipError_t give(T *result, Value value) {
  *result = static_cast<T>(value);
  return hipSuccess;
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

const char *hipGetErrorString(hipError_t) { return refusal.c_str(); }
hipError_t hipGetLastError() { return std::exchange(lastError, hipSuccess); }
hipError_t hipGetDevice(int *device) { return give(device, currentDevice); }
hipError_t hipSetDevice(int device) { return give(&currentDevice, device); }

hipError_t hipGetDeviceCount(int *count) {
  return mock::wasUsedByParent() ? refuse("forked") : give(count, 2);
}

hipError_t hipRuntimeGetVersion(int *version) {
  return give(version, std::atoi(getSetting("MOCK_HIP_VERSION", "60200000")));
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *properties,
                                       int device) {
  const char *name = getSetting("MOCK_HIP_REPORTED_CHIP", chip.data());
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
                device == 0 ? getSetting("MOCK_HIP_FIRST_CHIP", name) : name);
  properties->memoryClockRate = 1'000'000;
  properties->memoryBusWidth = 128;
  return give(&properties->multiProcessorCount, 100);
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  auto kernels = mock::readCodeObject(image, chip);
  if (!kernels)
    return refuse(llvm::toString(kernels.takeError()));
  mock::print("load for %s\n", chip.data());
  *module = new ihipModule_t(currentDevice);
  for (const mock::KernelInfo &kernel : *kernels)
    (*module)->kernels.push_back({kernel, currentDevice});
  return checkUnsafeCall();
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module,
                                const char *name) {
  for (ihipModuleSymbol_t &kernel : module->kernels)
    if (kernel.name == name)
      return give(function, &kernel);
  return refuse("no such kernel");
}

hipError_t hipModuleUnload(hipModule_t module) {
  mock::print("unload\n");
  delete module;
  return checkUnsafeCall();
}

/// Reads the arguments as HIP does, by the sizes in the metadata.
static hipError_t checkArguments(const mock::KernelInfo &kernel,
                                 void **parameters) {
  std::printf("launch");
  std::fprintf(stderr, "arguments:");
  for (auto [size, isBuffer] : kernel.arguments) {
    uint64_t value = 0;
    std::memcpy(&value, *parameters++, size);
    if (!isBuffer) {
      std::fprintf(stderr, " 0x%0*" PRIx64, static_cast<int>(2 * size), value);
      continue;
    }
    if (!mock::findOffset(value))
      return refuse("a buffer argument is not device memory");
    std::fprintf(stderr, " buffer");
    if (auto slot = mock::findSlot(currentDevice, value))
      std::printf(" with slot %" PRIu64, *slot);
  }
  std::fprintf(stderr, "\n");
  std::puts("");
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned gridX,
                                 unsigned gridY, unsigned gridZ,
                                 unsigned blockX, unsigned blockY,
                                 unsigned blockZ, unsigned sharedBytes,
                                 hipStream_t, void **parameters, void **extra) {
  uint64_t sharedLimit = (chip.starts_with("gfx950") ? 160 : 64) << 10;
  if (kernel->device != currentDevice)
    return refuse("the kernel is another GPU's");
  if (gridX == 0 || gridY == 0 || gridZ == 0 ||
      uint64_t{gridX} * blockX > UINT32_MAX)
    return refuse("an invalid grid");
  if (blockX > kernel->maxThreads)
    return refuse("the block exceeds the launch bounds");
  if (blockX != kernel->threads || blockY != 1 || blockZ != 1)
    return refuse("not the block that the kernel was built for");
  if (kernel->staticSharedBytes + sharedBytes > sharedLimit)
    return refuse("too much shared memory");
  if (!parameters || extra)
    return refuse("expected an array of parameters");
  ++mock::launchCount;
  return mock::isQuiet ? hipSuccess : checkArguments(*kernel, parameters);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

hipError_t hipMalloc(void **memory, size_t bytes) {
  if (mock::isOutOfMemory)
    return refuse("out of memory");
  *memory = mock::allocateOn(currentDevice, bytes);
  return checkUnsafeCall();
}

hipError_t hipFree(void *memory) {
  mock::free(memory);
  return checkUnsafeCall();
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind) {
  std::memcpy(to, from, bytes);
  return checkUnsafeCall();
}

hipError_t hipMemsetD32Async(void *memory, int, size_t words, hipStream_t) {
  auto address = reinterpret_cast<uint64_t>(memory);
  mock::print("zero the %s\n",
              mock::findSlot(currentDevice, address) ? "pool" : "workspace");
  return mock::findOffset(address + 4 * words) ? hipSuccess
                                               : refuse("out of bounds");
}

/// An id for an address in a pool, of which HIP writes 32 bits.
hipError_t hipPointerGetAttribute(void *id, hipPointer_attribute,
                                  void *address) {
  for (int gpu : {0, 1})
    if (mock::findSlot(gpu, reinterpret_cast<uint64_t>(address)))
      return give(static_cast<uint32_t *>(id), 1 + mock::countResets(gpu));
  return refuse("no such allocation");
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes,
                                   const void *address) {
  constexpr hipMemoryType deviceMemory{2};
  ++mock::addressQueryCount;
  bool isKnown =
      mock::findOffset(reinterpret_cast<uint64_t>(address)).has_value();
  return give(&attributes->type,
              isKnown ? deviceMemory : hipMemoryTypeUnregistered);
}

//===----------------------------------------------------------------------===//
// Streams, graphs and events
//===----------------------------------------------------------------------===//

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) {
  return give(stream, mock::createStream());
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  mock::destroyStream(stream);
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t) {
  mock::print("synchronize\n");
  return checkUnsafeCall();
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
  mock::beginCapture(stream);
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  return give(graph, mock::endCapture(stream));
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream,
                                      hipStreamCaptureStatus *status,
                                      unsigned long long *id, hipGraph_t *graph,
                                      const hipGraphNode_t **, size_t *) {
  if (reinterpret_cast<uintptr_t>(stream) == streamPerThread ||
      !mock::getCapture(stream))
    return give(status, hipStreamCaptureStatusNone);
  give(graph, mock::getCapture(stream));
  give(id, mock::getCaptureId(*graph));
  return give(status, hipStreamCaptureStatusActive);
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  mock::destroyGraph(graph);
  return hipSuccess;
}

// Executables and events hold nothing, and every replay takes a millisecond.
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *, hipGraph_t,
                                        unsigned long long) {
  return hipSuccess;
}
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t) { return hipSuccess; }
hipError_t hipGraphExecDestroy(hipGraphExec_t) { return hipSuccess; }
hipError_t hipEventCreateWithFlags(hipEvent_t *, unsigned) {
  return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t) { return hipSuccess; }
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t, hipEvent_t) {
  return give(milliseconds, 1);
}

} // namespace tenon::hip
// NOLINTEND(readability-identifier-naming)

const tenon_location tenon::mock::firstGpu = {TENON_LOCATION_HIP, 0};
const char *const tenon::mock::secondGpu = "hip:1";
const char *const tenon::mock::absentGpu = "hip:2";

bool tenon::mock::isThreadRestored() {
  return hip::currentDevice == hip::firstDevice &&
         hip::lastError == hip::hipSuccess;
}
