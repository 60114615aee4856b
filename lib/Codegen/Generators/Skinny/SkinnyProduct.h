//===- SkinnyProduct.h - What a skinny schedule refers to -------*- C++ -*-===//
//
// A matrix instruction gives a lane scattered elements of each factor. But the
// rows of a factor may be numbered in any way, and so may the steps along k if
// both factors agree. They are numbered so that a lane's elements, of several
// instructions, are neighbours in memory. Where four lanes share the 16 steps
// of an instruction, and each loads runs of 8:
//
//   step           0 ... 3  4 ... 7  8 ... 11  12 ... 15  16 ...
//   lane           0        0        1         1          2
//   instruction    0        1        0         1          0
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H
#define TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H

#include "Fusion/Geometry.h"

#include "tenon/Plan/MatrixInstruction.h"

namespace tenon {

/// Deals the positions of a row of instructions to lanes, `run` at a time.
class Deal {
public:
  /// Along the rows or the columns of `layout`.
  Deal(const FragmentLayout &layout, int Cell::*side, int run);

  int getRun() const { return run; }
  /// The lanes that differ in their positions, and what each has of one
  /// instruction.
  int countLanes() const { return 1 << llvm::popcount(laneMask); }
  int countEach() const { return 1 << llvm::popcount(elementMask); }

  /// Which of those lanes has `coordinate` of the `nth` instruction, which of
  /// its elements that is, and what position it stands for.
  int getLane(int coordinate) const;
  int getElement(int nth, int coordinate) const;
  int getPosition(int nth, int coordinate) const;

private:
  unsigned laneMask = 0, elementMask = 0; ///< The bits of a coordinate.
  int run;
};

/// The factors that span one side of the product, one for each contraction.
struct SkinnySide {
  AxisId axis;
  FragmentLayout layout;
  llvm::SmallVector<NodeId, 2> factors;
  const Access *lead; ///< Their largest load, if they have one.

  /// Deals `tiles` instructions along `axis`, in runs that a lane loads at
  /// once.
  Deal deal(const Fusion &fusion, const Target &target, int tiles) const;
  /// As if each `fold` neighbouring rows of an instruction were one longer row.
  /// Lanes must tell them apart.
  SkinnySide folded(int fold, int depth) const;
};

/// Contractions side by side, over the same rows and columns. Any other
/// parallel axis is a batch.
struct SkinnyProduct {
  /// None unless one matrix instruction runs all of the kernel's reductions.
  static std::optional<SkinnyProduct> match(const Fusion &fusion,
                                            const Target &target);

  const MatrixInstruction *instruction;
  SkinnySide rows, columns;
  Axes parallel; ///< In the order of the stores.
  Axes reduced;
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
  int sharedBytes;
  bool storesAlongRows;
  bool sharesColumns; ///< Whether several subgroups load the same of them.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_SKINNYPRODUCT_H
