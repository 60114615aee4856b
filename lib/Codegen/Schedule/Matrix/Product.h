//===- Product.h - The generators that compete for a product ----*- C++ -*-===//
//
// Each generator scores its legal schedules by a model of their time, and
// proposes the best. The fastest proposal wins.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SCHEDULE_MATRIX_PRODUCT_H
#define TENON_CODEGEN_SCHEDULE_MATRIX_PRODUCT_H

#include "Schedule/Verifier.h"

namespace tenon {

struct Proposal {
  mlir::Attribute schedule;
  /// For all of the kernel's launches, in the middle of each size's range.
  double nanoseconds;
};

/// The best schedule of these generators, if one can run the kernel.
std::optional<Proposal> chooseProduct(const Fusion &fusion,
                                      const Target &target);

/// The best schedule of each generator that can run the kernel. It is quicker
/// to `skipLosers`, and then only the fastest is sure to be there.
llvm::SmallVector<Proposal>
listProposals(const Fusion &fusion, const Target &target, bool skipLosers);

/// These take any kernel with a contraction, and propose nothing for one that
/// their generator cannot run. The longer searches skip what cannot be faster
/// than `toBeat`.
std::optional<Proposal> proposeTile(const Fusion &fusion, const Target &target,
                                    double toBeat);
std::optional<Proposal> proposeMma(const Fusion &fusion, const Target &target,
                                   double toBeat);
std::optional<Proposal> proposeSkinny(const Fusion &fusion,
                                      const Target &target);
std::optional<Proposal> proposeWarpgroup(const Fusion &fusion,
                                         const Target &target);
std::optional<Proposal> proposeBatch(const Fusion &fusion,
                                     const Target &target);

/// The nanoseconds of a legal schedule.
double timeProduct(const Fusion &fusion, const Target &target,
                   TileScheduleAttr schedule, Pick pick);
double timeProduct(const Fusion &fusion, const Target &target,
                   MmaScheduleAttr schedule, Pick pick);
double timeProduct(const Fusion &fusion, const Target &target,
                   WarpgroupScheduleAttr schedule, Pick pick);

bool verifyProduct(Verifier &check, TileScheduleAttr schedule);
bool verifyProduct(Verifier &check, MmaScheduleAttr schedule);
bool verifyProduct(Verifier &check, SkinnyScheduleAttr schedule);
bool verifyProduct(Verifier &check, WarpgroupScheduleAttr schedule);
bool verifyProduct(Verifier &check, BatchScheduleAttr schedule);

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_MATRIX_PRODUCT_H
