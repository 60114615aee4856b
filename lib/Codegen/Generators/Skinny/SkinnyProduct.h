//===- SkinnyProduct.h - What a skinny schedule refers to -------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H
#define TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H

#include "Tile/Layouts.h"
#include "Tile/Product.h"

namespace tenon {

/// A factor, whose side is one axis, and which lane has what of it.
struct SkinnySide : Factor {
  AxisId axis;
  FragmentLayout layout;
  /// Whether a round's loads are issued during the one before.
  bool isLoadedAhead = false;

  /// Deals `tiles` instructions along `axis`, in runs that a lane loads at
  /// once.
  Deal deal(const Fusion &fusion, const Target &target, int tiles) const;
};

/// The rows are the longest axis of one side, and the columns that of the
/// other, which is no longer, and in a matvec has one element. Any other
/// parallel axis is a batch.
struct SkinnyProduct : Product {
  /// That of a `piece` of `fusion`, which may be all of it.
  static std::optional<SkinnyProduct>
  match(const Fusion &fusion, const Fusion &piece, const Target &target);

  /// `rows`, with the layout that the schedule's `fold` and `half` give them.
  SkinnySide getRows(SkinnyScheduleAttr schedule) const;

  SkinnySide rows, columns;
  Axes parallel; ///< In the order of the stores.
};

/// The sizes that follow from a schedule.
struct SkinnyBlock {
  SkinnyBlock(const Fusion &fusion, const SkinnyProduct &product,
              SkinnyScheduleAttr schedule);

  /// In shared memory, each slice and fold has `outer` lines of sums, `pitch`
  /// apart.
  int countSharedSums() const { return copies * outer * pitch; }

  int rows, columns;
  int realRows, realColumns; ///< As many of those as the product may have.
  int spacing = 1;           ///< Between the rows.
  int steps;                 ///< Along the reduced axes, in one round.
  int copies, outer, pitch;
  int sumBytes, sharedBytes; ///< A staged factor follows the sums.
  bool storesAlongRows;
  bool sharesColumns; ///< Whether several subgroups load the same of them.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H
