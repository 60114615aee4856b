//===- Pieces.h - Parts of a kernel that need not meet ----------*- C++ -*-===//
//
// Queries four times as wide as the keys are four products beside theirs. A
// block that took 16 rows of each would leave few blocks, with too many sums.
// But only products that meet in an epilogue, as the halves of a rotation do,
// need one block. The others can go to its neighbours.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_PIECES_H
#define TENON_CODEGEN_GENERATORS_SKINNY_PIECES_H

#include "Fusion/Fusion.h"

namespace tenon {

/// Copies of a kernel in parts, each with about as many of its products, and
/// their stores. The first has the most. There are none if it does not come
/// apart.
std::vector<Fusion> cutIntoPieces(const Fusion &fusion);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_PIECES_H
