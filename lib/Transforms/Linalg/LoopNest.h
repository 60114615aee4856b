//===- LoopNest.h - A linalg op, as whole tensors ---------------*- C++ -*-===//
//
// Every structured op is a nest of loops around a scalar body. A value of the
// body is "lifted" to the tensor of all that it is in any iteration. That has
// an axis only for the loops that the value depends on:
//
//   %a -> (m, k)       %b -> (k, n)       mulf %a, %b -> (m, n, k)
//
// The loops that an output does not mention are those that it reduces, so the
// iterator types add nothing.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_LOOPNEST_H
#define TENON_LIB_TRANSFORMS_LINALG_LOOPNEST_H

#include "SizeArithmetic.h"

namespace tenon {

using Loops = llvm::SmallVector<unsigned>;

/// A tensor with the loop of each axis, or a scalar that no loop changes.
struct Lifted {
  mlir::Value value;
  Loops loops;
};

/// What the import needs of a linalg op, without linalg's slow headers.
struct StructuredOp {
  struct Operand {
    mlir::Value value;
    mlir::AffineMap map;
    mlir::Value element; ///< The body's argument, if it has one.
  };

  mlir::Operation *op;
  mlir::Block *body = nullptr;
  unsigned numLoops = 0;
  llvm::SmallVector<Operand> inputs, outputs;
  /// The loop of each `linalg.index`, or argument of a `tensor.generate`.
  llvm::DenseMap<mlir::Value, unsigned> indices{};
};

/// Whether `op` is of arith or math, and on scalars.
bool isScalarArithmetic(mlir::Operation *op);

/// What the import has learnt of the ops before the current one.
struct ImportState {
  SizeArithmetic sizes;
  /// A kernel's scalars are fixed at launch. So for each one that is read from
  /// a tensor, or computed from such, this has a tensor of rank 0.
  llvm::DenseMap<mlir::Value, mlir::Value> boxes{};
};

class LoopNest : public mlir::ImplicitLocOpBuilder {
public:
  /// Builds before `source`. Any op serves as one that has no loops yet.
  LoopNest(StructuredOp source, ImportState &state);

  //===--- Loops ---===//

  /// The loop of each axis of a map of distinct loops and constants. An axis
  /// with a constant index gets a unit loop.
  Loops getLoops(mlir::AffineMap map);
  /// The loops that `map` does not mention.
  Loops getMissingLoops(mlir::AffineMap map) const;
  /// A loop that the op does not have.
  unsigned addLoop(Formula size);
  unsigned addUnitLoop() { return addLoop(sizes.constant(1)); }
  Formula getSize(unsigned loop) const { return nest[loop].size; }
  llvm::SmallVector<int64_t> getShape(llvm::ArrayRef<unsigned> loops) const;
  mlir::RankedTensorType getTensorOf(llvm::ArrayRef<unsigned> loops,
                                     mlir::Type element) const;
  llvm::SmallVector<mlir::Value>
  getDynamicSizes(llvm::ArrayRef<unsigned> loops);

  //===--- Values ---===//

  /// The op of the body that gives `value`, if that is an `Op`.
  template <typename Op = mlir::Operation *>
  Op match(mlir::Value value) const {
    mlir::Operation *op = value.getDefiningOp();
    if (op && op->getBlock() != source.body && op != source.op)
      op = nullptr;
    if constexpr (std::is_pointer_v<Op>)
      return op;
    else
      return mlir::dyn_cast_if_present<Op>(op);
  }

  /// Fails, with an error, if `scalar` depends on a partial result.
  mlir::FailureOr<Lifted> lift(mlir::Value scalar);
  /// The same, as if the body's values in `given` were those tensors.
  mlir::FailureOr<Lifted> liftWith(mlir::Value scalar,
                                   llvm::DenseMap<mlir::Value, Lifted> given);
  Lifted read(const StructuredOp::Operand &operand);
  /// 0, 1, 2, ... along `loop`, as i64.
  Lifted count(unsigned loop);
  /// A tensor with the axes `loops`. Any other loop of `lifted` must be a unit.
  mlir::Value arrange(Lifted lifted, llvm::ArrayRef<unsigned> loops);
  mlir::Value fill(mlir::TypedAttr element, llvm::ArrayRef<unsigned> loops);

  const StructuredOp source;
  SizeArithmetic &sizes;

private:
  struct Loop {
    Formula size;
    Formula counter = {}; ///< Its index, if it is one of the op's own.
  };
  /// The indices `offset + stride * loop`.
  struct Line {
    Formula offset, stride;
    unsigned loop;
  };

  std::optional<Line> findLine(Formula index);
  mlir::Value slice(mlir::Value tensor,
                    llvm::ArrayRef<std::optional<Line>> lines);
  Lifted dropUnitLoops(Lifted lifted);
  Lifted readAt(mlir::tensor::ExtractOp extract);

  mlir::LogicalResult liftLeaf(mlir::Value scalar);
  mlir::LogicalResult liftOp(mlir::Operation *op);
  void liftElementwise(mlir::Operation *op);
  Lifted dropUnitLoop(Lifted lifted, unsigned loop);

  const llvm::DenseMap<mlir::Value, mlir::Value> &boxes;
  llvm::SmallVector<Loop> nest;
  llvm::DenseMap<mlir::Value, Lifted> known;
};

/// The result for `output`, into which the body accumulates `yielded`.
mlir::FailureOr<Lifted> importReduction(LoopNest &nest,
                                        const StructuredOp::Operand &output,
                                        mlir::Value yielded);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_LOOPNEST_H
