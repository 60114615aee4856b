//===- Search.h - Choosing and checking schedules ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_SEARCH_H
#define TENON_CODEGEN_GENERATORS_SEARCH_H

#include "Fusion/Fusion.h"

#include "tenon/Plan/Target.h"

namespace tenon {

/// The legal schedule that should be fastest. It depends on nothing but the
/// arguments.
mlir::Attribute chooseSchedule(const Fusion &fusion, const Target &target);

/// The best schedule of each generator that can run the kernel. `observe` sees
/// every candidate, legal or not.
llvm::SmallVector<mlir::Attribute>
listRivals(const Fusion &fusion, const Target &target,
           llvm::function_ref<void(mlir::Attribute)> observe = {});

/// Reports the field of `schedule` that is illegal, and its limit.
mlir::LogicalResult verifySchedule(mlir::Attribute schedule,
                                   const Fusion &fusion, const Target &target,
                                   mlir::Location loc);
bool isLegal(mlir::Attribute schedule, const Fusion &fusion,
             const Target &target);

/// Why a kernel with several reductions, or chained ones, would be slower than
/// its parts; none if it would not.
std::optional<std::string> findObjection(const Fusion &fusion,
                                         const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SEARCH_H
