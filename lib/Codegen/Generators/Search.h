//===- Search.h - Choosing and checking schedules ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_SEARCH_H
#define TENON_CODEGEN_GENERATORS_SEARCH_H

#include "Fusion/Fusion.h"
#include "Generators/Fingerprint.h"

#include "tenon/Plan/Target.h"

#include <map>

namespace tenon {

/// What searches for one target have found for each kernel.
struct Choices {
  std::map<Fingerprint, mlir::Attribute> schedules;
  /// Of the octave that the kernel's rows end.
  std::map<Fingerprint, llvm::SmallVector<mlir::Attribute>> portfolios;
  size_t offers = 0; ///< Each may have left an attribute in the context.
};

/// The legal schedule that should be fastest. `known` only saves time: the
/// result depends on nothing but the kernel and the target.
mlir::Attribute chooseSchedule(KernelOp kernel, const Fusion &fusion,
                               const Target &target, Choices &known);

/// A schedule, and its time over the sizes of a class.
struct Choice {
  void improve(const Choice &other) {
    if (other.nanoseconds < nanoseconds)
      *this = other;
  }

  mlir::Attribute schedule;
  double nanoseconds = std::numeric_limits<double>::infinity();
};

struct Family;

/// The best of `rival` and the candidates of those families that `admits`,
/// which are added to `offers`.
Choice search(const Fusion &fusion, const Target &target,
              llvm::function_ref<bool(const Family &)> admits,
              Choice rival = {}, size_t *offers = nullptr);
/// The best of those `schedules` that are legal.
Choice chooseAmong(llvm::ArrayRef<mlir::Attribute> schedules,
                   const Fusion &fusion, const Target &target);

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

/// The nanoseconds of the best schedule.
double predictTime(const Fusion &fusion, const Target &target);

/// Why a kernel with several reductions, or chained ones, would be slower than
/// its parts; none if it would not.
std::optional<std::string> findObjection(const Fusion &fusion,
                                         const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SEARCH_H
