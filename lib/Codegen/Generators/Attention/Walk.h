//===- Walk.h - A subgroup's way through its keys ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H

#include "Generators/Attention/Block.h"
#include "Generators/Attention/Mixture.h"

namespace tenon::attention {

/// Takes a mixture for each of the tile's `rows`, with its `mixed` columns, as
/// one `part` of those to be merged. It replaces any that this part had.
using Deposit = llvm::function_ref<void(Int part, llvm::ArrayRef<Mixture>)>;

/// The parts are the slices, or the strands if the share leaves those apart.
void walkKeys(const Station &at, Deposit deposit);

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H
