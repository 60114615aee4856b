//===- Fusion.h - A kernel as scalar ops over one index space ---*- C++ -*-===//
//
// The scheduler and the generators do not read a kernel's tensor ops. They read
// this summary, in which the views have become offsets. For
//
//   y = exp(matvec(transpose(a), x))        a: 64x32, dense
//
// the space is (m: 32) x (k: 64, reduced), and
//
//   0: load a[m + 32 k]    1: load x[k]    reduction: add 0 * 1
//   2: total               3: exp 2        store y[m] = 3
//
// In a softmax the result's second axis is the reduced one, so the maximum, the
// sum and the store all see the same node for x[m, k].
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_FUSION_H
#define TENON_CODEGEN_FUSION_FUSION_H

#include "Fusion/IndexSpace.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon {

using NodeId = unsigned;

/// The bytes that a scalar takes in memory.
int getByteSize(mlir::Type type);

/// Which element of a tensor in memory belongs to each point of the space.
struct Access {
  /// An argument of the kernel's body, a constant, or a result of the kernel.
  mlir::Value tensor;
  LinearIndex offset;
  int64_t alignment = 1; ///< Of offset 0, in bytes.
  /// Aligned pieces of this many bytes are wholly inside or outside the tensor.
  int64_t grain = 1;
  /// Of a store: the node that says whether it is made. If there is one,
  /// `offset` has a digit.
  std::optional<NodeId> mask;
  /// Of a store: it only raises the element, and may meet others there.
  bool keepsMax = false;

  mlir::Type getElementType() const;
  int getElementBytes() const { return getByteSize(getElementType()); }
};

/// A scalar that is defined at each point of the space.
struct Node {
  enum class Kind : uint8_t {
    Load,    ///< From `access`.
    Uniform, ///< `value` is a scalar argument, a size or a splat constant.
    Compute, ///< The elementwise op that defines `value`, on `operands`.
    Total,   ///< A reduction's result.
    Index,   ///< The value of `access.offset`.
    Choice,  ///< Operand 0 where 0 <= `access.offset` < `limit`, else 1.
    Checked, ///< Operand 0 as an i64, which must be in [0, `limit`).
    Field,   ///< Field number `access.offset` of operand 0, a word.
  };

  Kind kind;
  mlir::Value value;
  /// All precede this node. The last are the digits that `access.offset` loads.
  llvm::SmallVector<NodeId, 2> operands;
  Access access;
  AxisSet axes; ///< Those that it depends on.
  Size limit;
  /// False if the operand of a Checked node is in range whatever the data.
  bool canFail = true;
};

struct Reduction {
  mlir::Operation *op;
  ReductionKind kind;
  /// One node, or the two factors of a contraction.
  llvm::SmallVector<NodeId, 2> inputs;
  NodeId total;
  /// Of a partial result: the accumulator, and an arg_reduce's position.
  llvm::SmallVector<mlir::Type, 2> types;
  /// Of an arg_reduce: where on the reduced axis a point lies.
  std::optional<LinearIndex> position;
  /// Whether a parallel axis only broadcasts it, so that it is computed again.
  bool isRepeated = false;
  /// Whether a contraction may round its factors to TF32.
  bool allowsTF32 = false;
  /// Whether it rounds, in a batch-invariant program. Its terms must then be
  /// taken in the one order that there is for its kind.
  bool isOrdered = false;

  bool isContraction() const { return inputs.size() == 2; }
};

/// Reductions that need none of each other's results, and so share one pass
/// over the reduced axes.
struct Stage {
  llvm::SmallVector<NodeId> getInputs() const;
  /// The types of a partial result: those of each reduction in turn.
  llvm::SmallVector<mlir::Type> getPartialTypes() const;
  int countPartialBytes() const;
  /// In 32-bit words, each value in words of its own.
  int countPartialWords() const;
  /// Whether it is a lone `or` or `and` of booleans, which one element decides.
  bool isVote() const;
  /// Whether one of its reductions is.
  bool isOrdered() const;

  llvm::SmallVector<Reduction, 1> reductions;
};

/// Whether a tensor has an element for each that the prelude reduces, for each
/// output of the reductions, or for each element that they reduce.
enum class Per : uint8_t { Prelude, Output, Element };

/// Reductions of a few rows, such as a norm's, on which a factor of the
/// kernel's products depends. Every block computes all of them first.
struct Prelude {
  explicit operator bool() const { return !stages.empty(); }
  llvm::SmallVector<NodeId> getInputs() const;

  llvm::SmallVector<Stage, 0> stages;
  Axes rows;
};

struct Store {
  NodeId value;
  Access access;
  Per per;
  /// The nodes that `access` needs.
  llvm::SmallVector<NodeId, 0> operands;
};

struct Fusion {
  /// The error says why the body does not fit one index space.
  static llvm::Expected<Fusion> tryAnalyze(KernelOp kernel);
  /// Reports that error.
  static mlir::FailureOr<Fusion> analyze(KernelOp kernel);

  /// What `roots` depend on, other than through a reduction, and themselves.
  llvm::SmallVector<NodeId> getNeeded(llvm::ArrayRef<NodeId> roots) const;
  /// The loads among those.
  llvm::SmallVector<NodeId> getLoads(llvm::ArrayRef<NodeId> roots) const;
  /// The values of the stores, and their operands.
  llvm::SmallVector<NodeId> getStoredNodes(Per per) const;
  llvm::SmallVector<NodeId> getReducedNodes() const;
  llvm::SmallVector<const Reduction *> getReductions() const;
  /// All loads and stores.
  llvm::SmallVector<const Access *> getAccesses() const;
  /// The bytes that `access` touches.
  Size getFootprint(const Access &access) const;

  /// Whether the reduced axes are walked again once a total is known.
  bool isChained() const {
    return stages.size() > 1 || !getStoredNodes(Per::Element).empty();
  }
  /// Whether a reduction of its stages is.
  bool isOrdered() const;
  Size countOutputs() const { return space.getSize(space.getParallelAxes()); }
  Size getReducedSize() const { return space.getSize(space.getReducedAxes()); }

  IndexSpace space;
  llvm::SmallVector<Node, 0> nodes;
  Prelude prelude;
  llvm::SmallVector<Stage, 0> stages;
  /// The results are cut into so many parts, and a point has an element of
  /// each: in a rotation, one of either half.
  int parts = 1;
  /// One for each part of each result. The prelude's come last.
  llvm::SmallVector<Store, 1> stores;
};

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_FUSION_H
