//===- Layouts.h - Which thread holds what ----------------------*- C++ -*-===//
//
// An instruction's FragmentLayout is the one description of that. The emitters,
// their counts and the simulator all read it, and a block's layout is the same
// with more bits.
//
// It gives a lane scattered elements. But the rows of a factor may be numbered
// in any way, and so may the steps along k if both factors agree. A Deal
// numbers them so that a lane's elements, of any number of instructions, come
// in runs. Where four lanes share the 16 steps of an instruction, in runs of 8:
//
//   step           0 ... 3  4 ... 7  8 ... 11  12 ... 15  16 ...
//   lane           0        0        1         1          2
//   instruction    0        1        0         1          0
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_LAYOUTS_H
#define TENON_CODEGEN_TILE_LAYOUTS_H

#include "Emit/KernelBuilder.h"

#include "tenon/Plan/MatrixInstruction.h"

namespace tenon {

/// Where in its matrix an element lies. A factor's columns run along k.
struct Place {
  Int row, column;
};

/// The place of this thread's `element`. The layout's lanes may be any power of
/// two; a larger block repeats it.
Place locateElement(KernelBuilder &k, const FragmentLayout &layout,
                    int element = 0);

/// Appends the bits that count `count` steps.
void appendBits(llvm::SmallVectorImpl<Cell> &bits, int count, Cell step);

/// `layout` with its places moved by `move`, which must be linear in the bits.
FragmentLayout transform(FragmentLayout layout,
                         llvm::function_ref<Cell(Cell)> move);

/// Deals the positions of a row of instructions to lanes, `run` at a time.
class Deal {
public:
  /// Along the rows or the columns of `layout`.
  Deal(const FragmentLayout &layout, int Cell::*side, int run = 1);

  int getRun() const { return run; }
  /// The lanes that differ in their positions, and what each has of one
  /// instruction.
  int countLanes() const { return 1 << llvm::popcount(laneMask); }
  int countEach() const { return 1 << llvm::popcount(elementMask); }

  /// Which of those lanes has `coordinate` of the `nth` instruction, which of
  /// its elements that is, and what position it stands for. So many `teams`
  /// take turns along the side, and this is the first.
  int getLane(int coordinate) const;
  int getElement(int nth, int coordinate) const;
  int getPosition(int nth, int coordinate, int teams = 1) const;

private:
  unsigned laneMask = 0, elementMask = 0; ///< The bits of a coordinate.
  int run;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_LAYOUTS_H
