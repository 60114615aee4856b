//===- CudaDriver.cpp - Runs kernels on an NVIDIA GPU ---------------------===//

#include "drivers/cuda/Vendor.h"
#include "drivers/gpu/GpuDriver.h"
#include "drivers/gpu/MemoryBus.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace tenon;
using namespace tenon::cuda;

namespace {
class CudaDriver final : public gpu::GpuDriver<Vendor> {
public:
  CudaDriver(int ordinal, Target target, gpu::Context<Vendor> &context)
      : GpuDriver("cuda:" + std::to_string(ordinal), std::move(target),
                  {TENON_LOCATION_CUDA, ordinal}, context) {}

private:
  llvm::Error loadInto(Kernel &kernel, const Binary &binary) override;
  llvm::Error enqueue(const Dispatch &dispatch, CUstream stream,
                      bool overlap) override;
};
} // namespace

llvm::Error CudaDriver::loadInto(Kernel &kernel, const Binary &binary) {
  std::array<char, 4096> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER,
                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values = {log.data(),
                                  std::bit_cast<void *>(log.size() - 1)};
  CUmodule module = nullptr;
  if (auto error =
          api.cuModuleLoadDataEx(&module, binary.image.c_str(), options.size(),
                                 options.data(), values.data()))
    return makeError(ErrorKind::Device,
                     "cannot load kernel " + binary.entry + ": " +
                         llvm::toString(std::move(error)) + "\n" + log.data());
  kernel.module = module;
  // Under lazy loading, this is the call that puts the code on the GPU.
  if (auto error =
          api.cuModuleGetFunction(&kernel.entry, module, binary.entry.c_str()))
    return error;
  // A launch takes only what it asks for, but without this at most 48 KB.
  return api.cuFuncSetAttribute(kernel.entry,
                                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                getTarget().sharedBytes);
}

static llvm::Error encode(CUtensorMap &encoded, const PlannedTensorMap &planned,
                          uint64_t address) {
  // Of elements that are only moved, the size is all that matters.
  constexpr std::array types = {
      CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
      CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  constexpr std::array<uint32_t, 5> everyElement = {1, 1, 1, 1, 1};
  const TensorMap &map = *planned.map;
  CUtensorMapDataType type = map.roundsToTF32
                                 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                 : types[llvm::Log2_32(map.elementBytes)];
  return api.cuTensorMapEncodeTiled(
      &encoded, type, planned.box.size(),
      std::bit_cast<void *>(address + planned.offsetBytes),
      planned.sizes.data(), planned.strideBytes.data(), planned.box.data(),
      everyElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/// The same addresses come back call after call, so each thread keeps the maps
/// that it encoded last.
static llvm::Error recallOrEncode(CUtensorMap &encoded,
                                  const PlannedTensorMap &planned,
                                  uint64_t address) {
  constexpr size_t count = 256;
  using Key = std::array<uint64_t, 2>;
  thread_local std::array<Key, count> keys;
  thread_local std::array<CUtensorMap, count> maps;

  Key key = {planned.serial, address};
  size_t slot = gpu::scatter(address / 16 + planned.serial, count);
  if (keys[slot] != key) {
    if (auto error = encode(encoded, planned, address))
      return error;
    keys[slot] = key;
    maps[slot] = encoded;
  }
  encoded = maps[slot];
  return llvm::Error::success();
}

llvm::Error CudaDriver::enqueue(const Dispatch &dispatch, CUstream stream,
                                bool overlap) {
  llvm::SmallVector<void *, 32> parameters = getParameters(dispatch);
  llvm::SmallVector<CUtensorMap, 4> maps;
  maps.resize_for_overwrite(dispatch.tensorMaps.size());
  for (auto [map, planned] : llvm::zip_equal(maps, dispatch.tensorMaps)) {
    if (auto error = recallOrEncode(map, planned,
                                    dispatch.arguments[planned.map->argument]))
      return error;
    parameters.push_back(&map);
  }

  // Safe because on such chips every kernel begins by waiting for the last.
  CUlaunchAttribute dependentLaunch = {
      CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  CUlaunchConfig config = {
      .gridDimX = dispatch.grid[0],
      .gridDimY = dispatch.grid[1],
      .gridDimZ = 1,
      .blockDimX = static_cast<unsigned>(dispatch.threads),
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = static_cast<unsigned>(dispatch.sharedBytes),
      .hStream = stream,
      .attrs = &dependentLaunch,
      .numAttrs = overlap && getTarget().hasDependentLaunch ? 1U : 0U};
  return api.cuLaunchKernelEx(&config, getEntry(dispatch), parameters.data(),
                              nullptr);
}

/// PTX runs on later chips too, so an unlisted chip takes the nearest older
/// record.
static llvm::Expected<Target> findRecord(int major, int minor) {
  for (int capability = major * 10 + minor; capability > 0; --capability)
    if (std::optional<Target> target = llvm::expectedToOptional(
            lookUpTarget("sm_" + std::to_string(capability))))
      return *target;
  return makeError(
      ErrorKind::Unsupported,
      llvm::formatv("compute capability {0}.{1} is too old", major, minor));
}

static llvm::Expected<Target> describe(CUdevice device) {
  int major = 0, minor = 0, units = 0, threads = 0, shared = 0, cache = 0;
  int kilohertz = 0, busBits = 0, isIntegrated = 0;
  for (auto [value, attribute] :
       {std::pair{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
        {&shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {&cache, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
        {&kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
        {&busBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
        {&isIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED}})
    if (auto error = api.cuDeviceGetAttribute(value, attribute, device))
      return error;

  llvm::Expected<Target> target = findRecord(major, minor);
  if (target) {
    gpu::MemoryBus bus{kilohertz, busBits, isIntegrated != 0};
    target->fitTo({units, cache, bus.getRate(/*transfersPerCycle=*/2)});
    target->threadsPerUnit = threads;
    target->sharedBytes = shared;
  }
  return target;
}

llvm::Expected<int> tenon::countCudaDevices() {
  int count = 0;
  if (auto error = loadApi())
    return error;
  if (auto error = api.cuDeviceGetCount(&count))
    return error;
  return count;
}

llvm::Expected<std::unique_ptr<Driver>> tenon::openCudaDriver(int ordinal) {
  llvm::Expected<int> count = countCudaDevices();
  if (!count)
    return count.takeError();
  if (ordinal >= *count)
    return makeError(ErrorKind::Device,
                     llvm::formatv("this host has {0} NVIDIA GPU(s)", *count));

  CUdevice device = 0;
  if (auto error = api.cuDeviceGet(&device, ordinal))
    return error;
  llvm::Expected<Target> target = describe(device);
  if (!target)
    return target.takeError();
  auto context = gpu::Context<Vendor>::open(device);
  if (!context)
    return context.takeError();
  return std::make_unique<CudaDriver>(ordinal, std::move(*target), *context);
}
