//===- Loader.h - Links simulated kernels into the process ------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_LOADER_H
#define TENON_RUNTIME_DRIVERS_SIM_LOADER_H

#include "Driver.h"
#include "tenon/Codegen/SimABI.h"

namespace tenon::sim {

struct Kernel : LoadedKernel {
  std::string name;
  Entry entry = nullptr;
  uint64_t frameBytes = 0;
  std::array<uint32_t, 2> cluster{};
};

/// Thread-safe. A kernel's code is unloaded with the kernel.
class Loader {
public:
  static llvm::Expected<Loader> create();

  llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &binary) const;

private:
  struct Session;
  struct LinkedKernel;

  explicit Loader(std::shared_ptr<Session> session)
      : session(std::move(session)) {}

  std::shared_ptr<Session> session;
};

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_LOADER_H
