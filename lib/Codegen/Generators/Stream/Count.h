//===- Count.h - What a Map, Row or Column kernel uses ----------*- C++ -*-===//
//
// From the threads' shares follow the instructions of each access, and the
// cache lines that they touch. The kernel is as slow as the worst of its
// limits: memory; the busiest unit's issue slots, L1 and path to L2; the rounds
// of loads that wait for each other; and the rate at which blocks start.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_STREAM_COUNT_H
#define TENON_CODEGEN_GENERATORS_STREAM_COUNT_H

#include "Cost/Resources.h"
#include "Generators/Stream/Shares.h"

namespace tenon {

/// Whether the kernel is empty, or too vast for the counts' integers.
bool defiesCounting(const Fusion &fusion);

/// Of such a kernel, only the bytes count, and `deal` is not asked.
Resources countStream(const Fusion &fusion, const Target &target,
                      const Stream &stream, Pick pick,
                      llvm::function_ref<Shares()> deal);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_STREAM_COUNT_H
