//===- Driver.cpp - Opens a driver by name --------------------------------===//

#include "Driver.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/Sequence.h"

#include <cstring>
#include <new>

using namespace tenon;

constexpr std::align_val_t allocationAlignment{256};
constexpr llvm::StringRef defaultSimArch = "sm_90";

llvm::Error Driver::keepWithGraph(void *, const std::shared_ptr<const void> &) {
  return llvm::Error::success();
}

llvm::Expected<void *> Driver::allocate(size_t bytes) {
  return ::operator new(bytes, allocationAlignment);
}

void Driver::free(void *memory) {
  ::operator delete(memory, allocationAlignment);
}

llvm::Error Driver::copy(void *to, const void *from, size_t bytes) {
  if (bytes != 0)
    std::memcpy(to, from, bytes);
  return llvm::Error::success();
}

llvm::Expected<double> Driver::time(llvm::function_ref<llvm::Error(void *)>) {
  return makeError(ErrorKind::Unsupported,
                   "timing needs a GPU, but the device is " + name);
}

namespace {
class OfflineDriver final : public Driver {
public:
  explicit OfflineDriver(const Target &target) : Driver(target.arch, target) {}

  llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &) override {
    return std::make_shared<const LoadedKernel>();
  }

  llvm::Error launch(const Call &) override {
    return makeError(ErrorKind::Unsupported,
                     "a plan that was only compiled for " + getName() +
                         " cannot be launched");
  }
};
} // namespace

llvm::Expected<std::unique_ptr<Driver>>
tenon::openOfflineDriver(llvm::StringRef arch, bool assembly) {
  llvm::Expected<Target> target = lookUpTarget(arch);
  if (!target)
    return target.takeError();
  target->stopsAtAssembly = assembly;
  return std::make_unique<OfflineDriver>(*target);
}

static llvm::Error dropIfUnsupported(std::unique_ptr<Failure> failure) {
  if (failure->getKind() == ErrorKind::Unsupported)
    return llvm::Error::success();
  return {std::move(failure)};
}

/// Passes over a chip that Tenon does not know. Any other failure, such as a
/// lack of memory, is no reason to run elsewhere.
static llvm::Expected<std::unique_ptr<Driver>>
openFirstSupported(bool checked) {
  for (auto [count, open] : {std::pair{&countCudaDevices, &openCudaDriver},
                             {&countHipDevices, &openHipDriver}})
    for (int gpu : llvm::seq(llvm::expectedToOptional(count()).value_or(0))) {
      llvm::Expected<std::unique_ptr<Driver>> driver = open(gpu);
      if (driver)
        return driver;
      if (auto error =
              llvm::handleErrors(driver.takeError(), dropIfUnsupported))
        return error;
    }
  return openSimDriver(defaultSimArch, checked);
}

static llvm::Expected<std::unique_ptr<Driver>>
parseAndOpen(llvm::StringRef name, bool checked) {
  if (name == "auto")
    return openFirstSupported(checked);
  auto [kind, detail] = name.split(':');
  bool hasDetail = kind != name;
  if (kind == "sim")
    return openSimDriver(hasDetail ? detail : defaultSimArch, checked);

  uint16_t ordinal = 0;
  bool hasValidOrdinal = !hasDetail || !detail.getAsInteger(10, ordinal);
  if (kind == "cuda" && hasValidOrdinal)
    return openCudaDriver(ordinal);
  if (kind == "hip" && hasValidOrdinal)
    return openHipDriver(ordinal);
  return makeError(ErrorKind::InvalidArgument,
                   "expected auto, cuda[:N], hip[:N] or sim[:ARCH]");
}

llvm::Expected<std::unique_ptr<Driver>> tenon::openDriver(llvm::StringRef name,
                                                          bool checked) {
  llvm::Expected<std::unique_ptr<Driver>> driver = parseAndOpen(name, checked);
  if (driver)
    return driver;
  return llvm::handleErrors(driver.takeError(), [&](const Failure &failure) {
    return makeError(failure.getKind(),
                     "cannot open device '" + name + "': " + failure.message());
  });
}
