//===- MemoryMap.h - What a checked kernel may touch ------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_MEMORYMAP_H
#define TENON_RUNTIME_DRIVERS_SIM_MEMORYMAP_H

#include "Driver.h"
#include "tenon/Codegen/SimABI.h"

namespace tenon::sim {

/// An access must lie in the buffer that its address was computed from, so
/// overrunning one buffer into the next is a fault too.
class MemoryMap {
public:
  /// `dispatch` is one of the call's. Each block of a cluster has `shared`.
  MemoryMap(const Call &call, const Dispatch &dispatch,
            llvm::ArrayRef<Region> shared);

  bool allows(const Access &access) const;

  /// What is wrong with an access that is not allowed.
  std::string describeFault(const Access &access) const;

  /// Whether an access that is allowed may precede the kernel's wait for its
  /// predecessor, and if not, why.
  bool allowsEarly(const Access &access) const;
  std::string describeEarly(const Access &access) const;

private:
  /// What may be using a buffer until the kernel has waited.
  enum class Rival : uint8_t { None, EarlierCall, EarlierKernel };

  struct Buffer {
    std::string name;
    uintptr_t origin; ///< The address that kernels are given.
    uintptr_t begin, end;
    bool isWritable;
    Rival rival = Rival::None;
  };

  void add(std::string name, Region region, Rival rival);
  void add(std::string name, const TensorView &tensor, bool isWritable,
           Rival rival);
  /// The first buffer that has room for `access` and lets it happen.
  const Buffer *find(const Access &access) const;

  std::vector<Buffer> buffers;
};

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_MEMORYMAP_H
