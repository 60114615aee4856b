//===- Schedule.h - Choosing and checking schedules -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_SCHEDULE_SCHEDULE_H
#define TENON_CODEGEN_SCHEDULE_SCHEDULE_H

#include "Fusion/Fusion.h"

#include "tenon/Plan/Target.h"

namespace tenon {

/// The longest reduction that Map unrolls.
constexpr int maxUnrolledReduction = 64;
/// The most blocks that share one output.
constexpr int maxSplits = 4096;
/// The most 32-bit words that a thread collects under Combine::Tagged.
constexpr int maxTaggedWords = 4;

/// A legal schedule for `fusion`. Depends on nothing but its arguments.
mlir::Attribute chooseSchedule(const Fusion &fusion, const Target &target);

/// Reports the field of `schedule` that is illegal, and its limit.
mlir::LogicalResult verifySchedule(mlir::Attribute schedule,
                                   const Fusion &fusion, const Target &target,
                                   mlir::Location loc);
bool isLegal(mlir::Attribute schedule, const Fusion &fusion,
             const Target &target);

/// The most blocks that share one output under `schedule`.
int getSplits(mlir::Attribute schedule);

/// Why a kernel with several reductions, or chained ones, would be slower than
/// its parts; none if it would not.
std::optional<std::string> findObjection(const Fusion &fusion,
                                         const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_SCHEDULE_H
