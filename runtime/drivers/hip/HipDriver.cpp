//===- HipDriver.cpp - Runs kernels on an AMD GPU -------------------------===//

#include "drivers/gpu/GpuDriver.h"
#include "drivers/gpu/MemoryBus.h"
#include "drivers/hip/Vendor.h"

#include "llvm/Support/FormatVariadic.h"

#include <limits>

using namespace tenon;
using namespace tenon::hip;

namespace {
class HipDriver final : public gpu::GpuDriver<Vendor> {
public:
  HipDriver(int ordinal, Target target, gpu::Context<Vendor> &context)
      : GpuDriver("hip:" + std::to_string(ordinal), std::move(target),
                  {TENON_LOCATION_HIP, ordinal}, context) {}

  llvm::Error launch(const Call &call) override;

private:
  llvm::Error loadInto(Kernel &kernel, const Binary &binary) override;
  llvm::Error enqueue(const Dispatch &dispatch, hipStream_t stream,
                      bool overlap) override;
};
} // namespace

llvm::Error HipDriver::loadInto(Kernel &kernel, const Binary &binary) {
  hipModule_t module = nullptr;
  if (auto error = api.hipModuleLoadData(&module, binary.image.data()))
    return makeError(ErrorKind::Device, "cannot load kernel " + binary.entry +
                                            " for " + getTarget().arch + ": " +
                                            llvm::toString(std::move(error)));
  kernel.module = module;
  return api.hipModuleGetFunction(&kernel.entry, module, binary.entry.c_str());
}

/// An AMD GPU counts a grid in threads, with 32 bits. HIP does not check that
/// during a capture.
static llvm::Error checkGrid(const Dispatch &dispatch) {
  uint64_t threads = uint64_t{dispatch.grid[0]} * dispatch.threads;
  if (threads <= std::numeric_limits<uint32_t>::max())
    return llvm::Error::success();
  return makeError(ErrorKind::Unsupported,
                   llvm::formatv("a kernel needs {0} threads, but an AMD GPU "
                                 "takes fewer than 2^32; split the tensors",
                                 threads));
}

llvm::Error HipDriver::launch(const Call &call) {
  for (const Dispatch &dispatch : call.dispatches)
    if (auto error = checkGrid(dispatch))
      return error;
  return GpuDriver::launch(call);
}

llvm::Error HipDriver::enqueue(const Dispatch &dispatch, hipStream_t stream,
                               bool /*overlap*/) {
  return api.hipModuleLaunchKernel(getEntry(dispatch), dispatch.grid[0],
                                   dispatch.grid[1], 1, dispatch.threads, 1, 1,
                                   dispatch.sharedBytes, stream,
                                   getParameters(dispatch).data(), nullptr);
}

/// HIP reports the memory controller's clock, which the kinds of memory
/// multiply differently.
static int countTransfersPerCycle(const Target &target) {
  constexpr int gddr6 = 16, hbm3 = 4, hbm2 = 2;
  if (!target.getChip().starts_with("gfx9"))
    return gddr6;
  return target.matrixUnit >= MatrixUnit::CDNA3 ? hbm3 : hbm2;
}

static llvm::Expected<Target> describe(int device) {
  hipDeviceProp_tR0600 properties{};
  if (auto error = api.hipGetDevicePropertiesR0600(&properties, device))
    return error;
  llvm::Expected<Target> target = lookUpTarget(properties.gcnArchName);
  // The name is the card's, so it is no mistake of the caller's.
  if (!target)
    return makeError(ErrorKind::Unsupported, toString(target.takeError()));
  gpu::MemoryBus bus{properties.memoryClockRate, properties.memoryBusWidth,
                     properties.integrated != 0};
  target->fitTo({properties.multiProcessorCount, properties.l2CacheSize,
                 bus.getRate(countTransfersPerCycle(*target))});
  return target;
}

llvm::Expected<int> tenon::countHipDevices() {
  if (auto error = loadApi())
    return error;
  int count = 0;
  hipError_t result = api.hipGetDeviceCount.address(&count);
  // Without the kernel's amdgpu driver, the first call says "invalid device".
  if (result == hipErrorNoDevice || result == hipErrorInvalidDevice)
    return 0;
  if (result != hipSuccess)
    return makeDriverError(api.hipGetDeviceCount.name, result);
  return count;
}

llvm::Expected<std::unique_ptr<Driver>> tenon::openHipDriver(int ordinal) {
  llvm::Expected<int> count = countHipDevices();
  if (!count)
    return count.takeError();
  if (*count == 0)
    return makeError(ErrorKind::Device, "HIP finds no AMD GPU on this host");
  if (ordinal >= *count)
    return makeError(ErrorKind::Device,
                     llvm::formatv("this host has {0} AMD GPU(s)", *count));

  llvm::Expected<Target> target = describe(ordinal);
  if (!target)
    return target.takeError();
  auto context = gpu::Context<Vendor>::open(ordinal);
  if (!context)
    return context.takeError();
  return std::make_unique<HipDriver>(ordinal, std::move(*target), *context);
}
