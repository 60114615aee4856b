//===- Walk.h - A subgroup's way through its keys ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H

#include "Generators/Attention/Block.h"
#include "Generators/Attention/Mixture.h"

namespace tenon::attention {

/// Returns a mixture for each of the tile's `rows`, with its `mixed` columns.
Mixtures walkKeys(const Station &at);

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_WALK_H
