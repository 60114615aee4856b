//===- IndexWidth.h - How many bits a kernel counts in ----------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_INDEXWIDTH_H
#define TENON_CODEGEN_GENERATORS_INDEXWIDTH_H

#include "Fusion/Fusion.h"

namespace tenon {

/// Whether 32 bits hold every offset and count, with room for a generator to
/// round them up to whole tiles and chunks.
bool fitsIn32Bits(const Fusion &fusion, uint64_t largestIndex);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_INDEXWIDTH_H
