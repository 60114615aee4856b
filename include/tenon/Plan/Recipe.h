//===- Recipe.h - What the compiler hands to the runtime --------*- C++ -*-===//

#ifndef TENON_PLAN_RECIPE_H
#define TENON_PLAN_RECIPE_H

#include "tenon/Plan/Expr.h"

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace tenon {

/// A mailbox up to this size usually costs a launch nothing. A larger one has
/// to be cleared first.
constexpr int64_t mailboxSlotBytes = 16 << 10;

/// One kernel, ready for a driver.
struct Binary {
  std::string entry; ///< The kernel's symbol.
  std::string image; ///< PTX, a code object, or a host object to simulate.
};

/// One kernel parameter.
struct KernelArgument {
  enum class Kind : uint8_t {
    Input,   ///< Input `index`: a tensor's first element, or a scalar's bytes.
    Output,  ///< The first element of result `index`.
    Buffer,  ///< Workspace buffer `index`.
    Mailbox, ///< The launch's mailbox.
    Int32,   ///< `value`.
    Int64,
  };

  Kind kind;
  unsigned index = 0;
  Expr value{};
};

/// A tensor as Hopper's bulk copy engine addresses it. Axes are listed
/// innermost first. In shared memory a box's rows have 128 bytes, swizzled.
struct TensorMap {
  unsigned argument; ///< The parameter that points at its memory.
  int elementBytes;
  Expr offsetBytes;
  std::vector<Expr> sizes;
  std::vector<Expr> strideBytes; ///< Of all but the innermost axis.
  std::vector<Expr> box;         ///< The elements that one copy moves.
  bool roundsToTF32 = false;
};

struct KernelLaunch {
  std::shared_ptr<const Binary> binary;
  std::vector<KernelArgument> arguments;
  std::vector<TensorMap> tensorMaps; ///< The parameters after the arguments.
  std::array<Expr, 2> grid;          ///< Blocks along x and y; never zero.
  int threads;                       ///< Along x.
  int sharedBytes;                   ///< Dynamic shared memory.

  /// The size of the mailbox, through which blocks combine partial results;
  /// zero if there is none. It is 16-byte aligned memory that no concurrent
  /// launch uses. It must be all zeros when the kernel starts, and the kernel
  /// leaves it so.
  Expr mailboxBytes;

  std::string schedule; ///< For explanations.
  Expr bytesMoved;      ///< Each operand and result counted once.
  Expr flops;
};

/// The launches, by index, that write a buffer and that last read it.
struct Lifetime {
  unsigned first, last;
};

/// A value that lives in the workspace, 16-byte aligned.
struct WorkspaceBuffer {
  Expr bytes;
  Lifetime lifetime;
};

/// A result that takes the place of an input in memory.
struct InPlace {
  unsigned result, input;

  bool operator==(const InPlace &) const = default;
};

/// How to run a program for one class of launches. The variables of its
/// expressions are the specialisation's symbols, by id.
struct Recipe {
  ExprTable exprs;
  /// In the order of their first launches.
  std::vector<WorkspaceBuffer> buffers;
  /// In stream order. Empty if all results are.
  std::vector<KernelLaunch> launches;
  /// The rewrites that fired, for explanations.
  std::vector<std::string> rewrites;
  /// Where fusion was declined and why, likewise.
  std::vector<std::string> declined;
  /// The results that a kernel could store over an input that it also reads.
  std::vector<InPlace> inPlace;
};

} // namespace tenon

#endif // TENON_PLAN_RECIPE_H
