//===- Cost.h - What a kernel moves and computes, and how long --*- C++ -*-===//

#ifndef TENON_CODEGEN_SCHEDULE_COST_H
#define TENON_CODEGEN_SCHEDULE_COST_H

#include "Schedule/Geometry.h"

#include "tenon/Codegen/Compiler.h"

#include <cmath>

namespace tenon {

/// The share of the rated bandwidth that long kernels reach on an H100.
constexpr double memoryEfficiency = 0.91;

/// The longest of `times`, and more as others come close, the more so the lower
/// the `sharpness`: nothing overlaps perfectly.
inline double overlap(double sharpness, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

/// About how many instructions a Compute node takes.
int weighCompute(const Node &node);

/// The bytes of each tensor that a kernel must move. Of several views of one
/// tensor, only the largest counts.
llvm::SmallVector<Size> getTraffic(const Fusion &fusion);

/// Those of the reduction only.
Size countFlops(const Fusion &fusion);

/// Adds to `total` the launches of a kernel, given the values of its symbols.
void addKernelCost(Estimate &total, const Fusion &fusion,
                   mlir::Attribute schedule, const Target &target,
                   llvm::ArrayRef<int64_t> symbols);

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_COST_H
