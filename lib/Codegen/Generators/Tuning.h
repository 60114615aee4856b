//===- Tuning.h - Schedules that are found by timing ------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_TUNING_H
#define TENON_CODEGEN_GENERATORS_TUNING_H

#include "tenon/Codegen/Compiler.h"
#include "tenon/Dialect/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Kernels with equal ops and layouts have one name. Layouts include the ids of
/// their symbols, which depend on the program's other sizes.
std::string nameKernel(KernelOp kernel);

/// Gives each scheduled kernel the schedule that `tunings` has for it, if that
/// is legal. It may be from another release.
void applyTunings(mlir::func::FuncOp function, const Target &target,
                  Tunings tunings);

/// The schedule of the kernel with that name, then legal ones a step from it.
std::vector<std::string> listSchedulesNear(mlir::func::FuncOp function,
                                           const Target &target,
                                           llvm::StringRef kernelName);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TUNING_H
