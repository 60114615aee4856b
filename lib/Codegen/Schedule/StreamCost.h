//===- StreamCost.h - The time of a Map, Row or Column kernel ---*- C++ -*-===//
//
// From the threads' shares follow the instructions of each access, and the
// cache lines that they touch. The kernel is as slow as the worst of its
// limits: memory; the busiest unit's issue slots, L1 and path to L2; the rounds
// of loads that wait for each other; and the rate at which blocks start.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SCHEDULE_STREAMCOST_H
#define TENON_CODEGEN_SCHEDULE_STREAMCOST_H

#include "Schedule/Cost.h"

namespace tenon {

/// The nanoseconds of a kernel that is neither chained nor empty.
double timeStream(const Fusion &fusion, const Target &target,
                  const Stream &stream, mlir::Attribute schedule, Pick pick);

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_STREAMCOST_H
