//===- BulkFeed.h - A factor as Hopper's engines see it ---------*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_HOPPER_BULKFEED_H
#define TENON_CODEGEN_TILE_HOPPER_BULKFEED_H

#include "Emit/Evaluator.h"
#include "Tile/Product.h"

namespace tenon::hopper {

constexpr int warpSize = 32, warpsPerGroup = 4;
constexpr int groupThreads = warpsPerGroup * warpSize;
/// The rows of one instruction, and those that each of its warps holds.
constexpr int groupRows = 64, warpRows = groupRows / warpsPerGroup;
/// Shared memory is used in lines, whose 16-byte pieces are swizzled in a
/// pattern that repeats after an atom.
constexpr int lineBytes = 128, pieceBytes = 16, atomLines = 8;
constexpr int atomBytes = atomLines * lineBytes;

/// An access that the bulk copy engine can address as a batch of matrices.
struct BulkView {
  static std::optional<BulkView>
  find(const Fusion &fusion, const Access &access, llvm::ArrayRef<AxisId> along,
       llvm::ArrayRef<AxisId> down, llvm::ArrayRef<AxisId> batch);

  /// The coordinates in `batch` of the matrix at `point`.
  llvm::SmallVector<Int> locate(Evaluator &values, const Point &point) const;

  const Access *access;
  /// The contiguous side of the matrix and its other, each evenly spaced.
  Axes along, down;
  Size pitch; ///< The elements from one row to the next.
  /// The terms that choose a matrix: axes, innermost first, and then the
  /// indices of a gather. An index may count up with the rows, and the matrices
  /// then overlap.
  llvm::SmallVector<Term, 2> batch;
};

/// How a factor gets into lines, and from there to the multipliers. Its `nodes`
/// are distinct, and `isAlongSteps` is of the lines.
struct BulkFeed : Factor {
  /// From where it lies, if it can.
  static std::optional<BulkFeed> inPlace(const Product &product, int side);
  /// Through a copy in the workspace.
  static BulkFeed repacked(const Product &product, int side);
  /// By threads that decode it, if they can.
  static std::optional<BulkFeed> filled(const Product &product, int side);

  bool isRepacked() const { return views.empty() && !isFilled; }
  int countNodes() const { return static_cast<int>(nodes.size()); }
  /// What a tile's extent must be a multiple of, if so many blocks load it.
  int getGranule(int loaders) const {
    return isAlongSteps ? atomLines * loaders : groupRows;
  }
  /// The lines of a slab of `extent` that are loaded. The copy engine is slow
  /// to fill lines past an edge, and no result needs them, so a side that is
  /// shorter than its tile leaves them out; or most, with several `loaders`.
  Size countLoadedLines(int extent, int loaders) const;

  llvm::SmallVector<BulkView, 2> views; ///< Of each node.
  /// Whether their rows may start inside a sector.
  bool isUnaligned = false;
  /// Whether threads take it from the lines, and hold it for the instruction.
  bool isHeld = false;
  bool isFilled = false;
};

/// The elements of a line, and so the steps of a slab.
inline int getDepth(const Product &product) {
  return lineBytes / product.operandBytes;
}
/// The steps of a slab that are multiplied: fewer than its depth if the whole
/// product has fewer. An instruction takes a quarter of the depth.
int countUsedSteps(const Product &product);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_BULKFEED_H
