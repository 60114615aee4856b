//===- FrontEnds.h - Ops of dialects that Tenon lacks -----------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_FRONTENDS_H
#define TENON_TRANSFORMS_FRONTENDS_H

#include "llvm/ADT/StringRef.h"

namespace tenon {

/// Whether --tenon-import-linalg takes the unregistered op `name`.
bool isLeftByStableHLO(llvm::StringRef name);

/// What a user can do about the op `name`; empty if there is nothing to say.
llvm::StringRef suggestWayOut(llvm::StringRef name);

} // namespace tenon

#endif // TENON_TRANSFORMS_FRONTENDS_H
