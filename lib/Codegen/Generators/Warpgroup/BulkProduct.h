//===- BulkProduct.h - A product as Hopper's engines see it -----*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H

#include "Fusion/Geometry.h"

#include "tenon/Plan/Target.h"

namespace tenon::hopper {

constexpr int warpSize = 32, warpsPerGroup = 4;
constexpr int groupThreads = warpsPerGroup * warpSize;
/// The rows of one instruction, and those that each of its warps holds.
constexpr int groupRows = 64, warpRows = groupRows / warpsPerGroup;
constexpr int maxSide = 256; ///< Of a tile.
constexpr int maxStages = 16;
/// What a consumer needs besides its sums.
constexpr int otherRegisters = 40;
/// Shared memory is used in lines, whose 16-byte pieces are swizzled in a
/// pattern that repeats after an atom.
constexpr int lineBytes = 128, pieceBytes = 16, atomLines = 8;
constexpr int atomBytes = atomLines * lineBytes;
/// Each consumer warp passes its results through so many boxes of its rows.
constexpr int stagingBoxes = 2, boxBytes = warpRows * lineBytes;

/// An access that the bulk copy engine can address as a batch of matrices.
struct BulkView {
  const Access *access;
  /// The contiguous side of the matrix and its other, each evenly spaced.
  Axes along, down;
  Axes batch; ///< Innermost first.
};

struct BulkOperand {
  NodeId factor;
  Axes side;
  std::optional<BulkView> view; ///< None if it has to be repacked.
  /// Whether lines run along the reduced axes, and not along the side.
  bool isAlongSteps;
  /// Whether the view's rows may start inside a sector.
  bool isUnaligned = false;
};

struct BulkProduct {
  /// None unless the kernel is one product, of a type that warpgroups multiply.
  static std::optional<BulkProduct> match(const Fusion &fusion,
                                          const Target &target);

  /// With the sides exchanged, so that the stores are densest along `m`.
  BulkProduct swap() const;

  /// The elements of a line, and so the steps of a slab.
  int getDepth() const { return lineBytes / getByteSize(type); }
  /// What a repacked line of `length` elements is padded to a multiple of.
  int getPadding(const Size &length) const;
  /// Whether the results leave by bulk copies, which move whole lines.
  bool storesInBulk(WarpgroupScheduleAttr schedule) const;

  ProductAxes axes;
  mlir::Type type; ///< Of both operands.
  BulkOperand lhs, rhs;
  std::optional<BulkView> result;
  bool isSwapped = false;
};

/// The sizes of one launch.
struct Sizes {
  static Sizes of(const Fusion &fusion, const BulkProduct &product, Pick pick) {
    auto get = [&](llvm::ArrayRef<AxisId> group) {
      return pick(fusion.space.getSize(group));
    };
    const ProductAxes &axes = product.axes;
    return {get(axes.batch), get(axes.m), get(axes.n), get(axes.k)};
  }

  /// The pieces of `rows` x `columns` outputs. It saturates.
  int64_t countPatches(int rows, int columns) const {
    return llvm::SaturatingMultiply<uint32_t>(
        batch, llvm::SaturatingMultiply<uint32_t>(
                   llvm::divideCeil(m, rows), llvm::divideCeil(n, columns)));
  }

  int64_t batch, m, n, k;
};

/// The lines of a slab of `extent` that are loaded. The copy engine is slow to
/// fill lines past an edge, and no result needs them, so a side that is shorter
/// than its tile leaves them out; or most of them, if it has several `sharers`.
Size countLoadedLines(const Fusion &fusion, const BulkOperand &operand,
                      int extent, int sharers);

/// What a tile's extent along the side of `operand` must be a multiple of.
int getGranule(const BulkOperand &operand, int sharers);

/// The steps of a slab that are multiplied: fewer than its depth if the whole
/// product has fewer. An instruction takes a quarter of the depth.
int countUsedSteps(const Fusion &fusion, const BulkProduct &product);
/// The lines that are loaded of each panel whose lines run along the side.
int countLoadedSteps(const Fusion &fusion, const BulkProduct &product,
                     int sharers);

/// About how many instructions the epilogue takes for one output.
int weighEpilogue(const Fusion &fusion);

/// How many clusters of `blocks` run at once, with a block on each unit.
int countResidentClusters(const Target &target, int blocks);

/// How the threads of a block divide a unit's registers.
int getProducerRegisters(WarpgroupScheduleAttr schedule);
int getConsumerRegisters(WarpgroupScheduleAttr schedule);

/// The bytes of one stage, and of all that a block keeps in shared memory.
int getStageBytes(WarpgroupScheduleAttr schedule);
int getSharedBytes(WarpgroupScheduleAttr schedule);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H
