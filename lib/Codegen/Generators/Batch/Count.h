//===- Count.h - What a batch of small products uses ------------*- C++ -*-===//
//
// Global memory costs the same however the work is divided. What differs is the
// instructions that a unit must issue, and the cycles for which its shared
// memory is busy: an access takes one for each word in its fullest bank.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_BATCH_COUNT_H
#define TENON_CODEGEN_GENERATORS_BATCH_COUNT_H

#include "Cost/Resources.h"
#include "Generators/Batch/BatchProduct.h"

namespace tenon::batch {

/// What a subgroup does for one matrix of each of its teams.
struct Work {
  double instructions = 0, bankCycles = 0;
};

/// It depends only on the parts and spacings of `division`.
Work countWork(const Division &division);

int countRegisters(const Division &division);
int countResidentBlocks(const Division &division);
Resources countResources(const Division &division, const Work &work, Pick pick);

} // namespace tenon::batch

#endif // TENON_CODEGEN_GENERATORS_BATCH_COUNT_H
