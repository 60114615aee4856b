//===- SplitCost.h - The launch that combines a split product ---*- C++ -*-===//

#ifndef TENON_CODEGEN_SCHEDULE_MATRIX_SPLITCOST_H
#define TENON_CODEGEN_SCHEDULE_MATRIX_SPLITCOST_H

#include "Fusion/Fusion.h"

#include "tenon/Plan/Target.h"

namespace tenon {

/// In a block of `threads`, `members` share the splits of each vector of
/// `width` outputs, and each has room for `loads` of them.
struct Combining {
  int threads, members, width, loads;
};

Combining chooseCombining(const Fusion &fusion, const Target &target,
                          int splits);

/// What `splits` add to the time of a product's main launch: storing the sums,
/// and the launch that reads them. Nothing if there is one.
double estimateSplitNanoseconds(const Fusion &fusion, const Target &target,
                                int splits);

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_MATRIX_SPLITCOST_H
