//===- Grid.h - Runs the threads of one kernel ------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_GRID_H
#define TENON_RUNTIME_DRIVERS_SIM_GRID_H

#include "Driver.h"

namespace tenon::sim {

/// What a device leaves open, and so must not change a kernel's results.
struct Conditions {
  bool isReversed;  ///< Whether blocks and threads run from last to first.
  std::byte poison; ///< What memory holds before it is written.
  int sharedStart;  ///< The address of a block's shared memory.
};

/// Runs `dispatch` of `call`, one cluster after another.
llvm::Error runGrid(const Call &call, const Dispatch &dispatch,
                    int subgroupSize, Conditions conditions);

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_GRID_H
