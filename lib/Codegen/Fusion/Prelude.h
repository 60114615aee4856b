//===- Prelude.h - Reductions that every block repeats ----------*- C++ -*-===//
//
// In norm(x) * w, the norm and the product reduce the same axis, one after the
// other. As a chain, each output would compute the norm again. But x has few
// rows, so a block can compute all their norms once, while its share of w is on
// the way. What is left is an ordinary product, whose factor reads the totals.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_PRELUDE_H
#define TENON_CODEGEN_FUSION_PRELUDE_H

#include "Fusion/Fusion.h"

namespace tenon {

/// The smallest block has a thread for each.
constexpr int maxPreludeRows = 32;

/// Makes all stages but the last the prelude, and returns true, if they fit.
bool extractPrelude(Fusion &fusion);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_PRELUDE_H
