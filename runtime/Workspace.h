//===- Workspace.h - Packs buffers by lifetime ------------------*- C++ -*-===//
//
// Buffers that no launch needs at once may share bytes. That holds under
// dependent launch too: a kernel may start early, but touches no buffer until
// the one before it has completed.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_WORKSPACE_H
#define TENON_RUNTIME_WORKSPACE_H

#include "tenon/Plan/Recipe.h"

namespace tenon {

/// Puts each buffer into the lowest gap between those that are still live.
class WorkspacePacker {
public:
  /// The offset of a new buffer. Buffers must come in the order of their first
  /// launches.
  size_t place(size_t bytes, Lifetime lifetime);

  /// Saturates rather than overflows.
  size_t getSize() const { return size; }

private:
  struct Placed {
    size_t begin, end;
    unsigned lastLaunch;
  };

  std::vector<Placed> live; ///< By offset.
  size_t size = 0;
};

} // namespace tenon

#endif // TENON_RUNTIME_WORKSPACE_H
