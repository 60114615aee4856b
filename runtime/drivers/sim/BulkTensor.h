//===- BulkTensor.h - Copies the boxes of a tensor map ----------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_BULKTENSOR_H
#define TENON_RUNTIME_DRIVERS_SIM_BULKTENSOR_H

#include "MemoryMap.h"
#include "SharedMemory.h"

namespace tenon::sim {

/// A kernel's parameter for a tensor map is the address of one of these.
class BulkTensor {
public:
  /// `origin` is the kernel's argument that the map is of.
  BulkTensor(const PlannedTensorMap &map, uintptr_t origin,
             const MemoryMap &memory)
      : map(map), origin(origin), memory(memory) {}

  /// Whether NVIDIA's driver would encode the map, and its boxes are lines.
  llvm::Error verify() const;
  uint32_t countLines() const;

  /// Runs `tenon.bulk_load` for one block, but leaves its bytes uncounted.
  llvm::Error load(const BulkCopy &copy, SharedMemory &shared,
                   const PhasedBarrier &barrier) const;
  /// Runs `tenon.bulk_store`, and adds the lines that it holds to `held`.
  llvm::Error store(const BulkCopy &copy, SharedMemory &shared, int subgroup,
                    std::vector<uint32_t> &held) const;

private:
  /// Visits each line of the box, with those of its bytes that are the
  /// tensor's.
  llvm::Error
  forEachLine(const BulkCopy &copy, bool isStore,
              llvm::function_ref<llvm::Error(uint32_t, Region)> visit) const;

  const PlannedTensorMap &map;
  uintptr_t origin;
  const MemoryMap &memory;
};

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_BULKTENSOR_H
