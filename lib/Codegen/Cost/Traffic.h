//===- Traffic.h - What a kernel moves and computes -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_COST_TRAFFIC_H
#define TENON_CODEGEN_COST_TRAFFIC_H

#include "Fusion/Fusion.h"

namespace tenon {

/// About how many instructions a Compute node takes.
int weighCompute(const Node &node);

/// The bytes of each tensor that a kernel must move. Of several views of one
/// tensor, only the largest counts.
llvm::SmallVector<Size> getTraffic(const Fusion &fusion);

/// Those of the reduction only.
Size countFlops(const Fusion &fusion);

} // namespace tenon

#endif // TENON_CODEGEN_COST_TRAFFIC_H
