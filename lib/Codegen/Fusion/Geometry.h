//===- Geometry.h - Which axis a schedule's fields refer to -----*- C++ -*-===//
//
// A schedule holds counts, not axis numbers. The axes that they apply to follow
// from the kernel's strides, and choosing, checking and emitting all get them
// here.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_GEOMETRY_H
#define TENON_CODEGEN_FUSION_GEOMETRY_H

#include "Fusion/Fusion.h"

namespace tenon {

/// The longest reduction that a thread may unroll.
constexpr int maxUnrolledReduction = 64;

/// Chooses the magnitude that a size stands for in an estimate.
using Pick = llvm::function_ref<int64_t(const Size &)>;

/// The axes as seen from the access that moves the most bytes, which is the one
/// to coalesce. Lists are ordered by its strides, outermost first, but the
/// reduced axes of an ordered kernel as the program has them.
struct Stream {
  /// For Map, led by the largest store.
  static Stream ofStores(const Fusion &fusion);
  /// For Row and Column, led by the largest load before the reduction.
  static Stream ofReduction(const Fusion &fusion);

  const Access *lead;
  Axes parallel; ///< Not empty, and without `column`.
  Axes reduced;  ///< Not empty.
  /// A parallel axis that the lead lacks, so that one load of it serves several
  /// outputs: N of a tall matrix times a narrow one.
  std::optional<AxisId> column;
};

/// The axes of a contraction, grouped as those of one batched matrix product.
/// Any group but `k` may be empty. Stores are densest along `n`.
struct ProductAxes {
  ProductAxes(const Fusion &fusion, const Reduction &contraction);

  NodeId lhs, rhs;
  Axes batch, m, n, k;
};

/// Whether the kernel is one contraction, with its prologue and epilogue.
bool isLoneProduct(const Fusion &fusion);

/// Whether all its reductions are contractions side by side, and the first has
/// both rows and columns.
bool hasMatrixProducts(const Fusion &fusion);

/// The largest load under `roots`, if there is one.
const Access *findLargestLoad(const Fusion &fusion,
                              llvm::ArrayRef<NodeId> roots);

/// How far apart the elements of `access` are along `axis`, for comparing axes.
/// An axis that it lacks is the farthest.
int64_t getDistance(const Fusion &fusion, const Access &access, AxisId axis);

bool isContiguous(const Fusion &fusion, const Access &access, AxisId axis);

/// A power of two, of at most `limit`, such that `node` is the same all along
/// each aligned run of so many positions of `group`.
int getEqualRun(const Fusion &fusion, NodeId node, llvm::ArrayRef<AxisId> group,
                int limit);

/// The widest vector along `axis`, of at most `limit` elements, that divides
/// the axis and is aligned wherever `access` uses it.
int getAlignedWidth(const Fusion &fusion, const Access &access, AxisId axis,
                    int limit);

/// Whether the lead's rows along `axis` are contiguous and evenly spaced, so
/// that a kernel can find their first aligned element from their address.
bool canPeel(const Fusion &fusion, const Stream &stream, AxisId axis);

/// Whether the lead's vectors of `width` outputs may hang over the ends of its
/// rows: they then read other rows of it, and no other load depends on them.
bool canOverhang(const Fusion &fusion, const Stream &stream, int width);

/// The fewest steps along `axis` that move `access` by a multiple of
/// `boundary` bytes. Rows that far apart are misaligned alike.
int getAlignmentPeriod(const Fusion &fusion, const Access &access, AxisId axis,
                       int boundary);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_GEOMETRY_H
