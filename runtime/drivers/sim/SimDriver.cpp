//===- SimDriver.cpp - The simulator as a device --------------------------===//

#include "Driver.h"
#include "Loader.h"
#include "Simulate.h"

using namespace tenon;

namespace {
/// A launch returns when its kernels have run, so streams mean nothing.
class SimDriver final : public Driver {
public:
  SimDriver(const Target &target, sim::Loader loader)
      : Driver(target.getName(), target), loader(std::move(loader)) {}

  llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &binary) override {
    return loader.load(binary);
  }

  llvm::Error launch(const Call &call) override {
    return sim::simulate(call, getTarget());
  }

private:
  sim::Loader loader;
};
} // namespace

llvm::Expected<std::unique_ptr<Driver>>
tenon::openSimDriver(llvm::StringRef arch, bool checked) {
  llvm::Expected<Target> target = lookUpTarget(arch);
  if (!target)
    return target.takeError();
  target->backend = checked ? Backend::CheckedSim : Backend::Sim;
  llvm::Expected<sim::Loader> loader = sim::Loader::create();
  if (!loader)
    return loader.takeError();
  return std::make_unique<SimDriver>(*target, std::move(*loader));
}
