//===- MatrixInstruction.h - Which lane holds what --------------*- C++ -*-===//
//
// A matrix instruction adds an m x k times a k x n matrix to an m x n one, all
// three spread over the lanes of a subgroup. Every vendor's spread is linear in
// the bits of the lane's number and of the element's. In NVIDIA's 16 x 8 sum,
//
//   lane bits      0: 2 columns   1: 4 columns   2, 3, 4: 1, 2, 4 rows
//   element bits   0: 1 column    1: 8 rows
//
// so element 3 of lane 6 is at row 1 + 8, column 4 + 1.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_MATRIXINSTRUCTION_H
#define TENON_PLAN_MATRIXINSTRUCTION_H

#include "tenon/Plan/ElementType.h"
#include "tenon/Plan/Target.h"

#include "llvm/ADT/SmallVector.h"

namespace tenon {

/// A place in a matrix, or a distance.
struct Cell {
  int row = 0, column = 0;

  bool operator==(const Cell &) const = default;
};

/// What each bit that is set adds to an element's place. A lane bit that adds
/// nothing tells copies apart.
struct FragmentLayout {
  llvm::SmallVector<Cell, 6> laneBits, elementBits;

  /// The elements that a lane holds.
  int size() const { return 1 << elementBits.size(); }
  Cell locate(int lane, int element) const;
  /// How many elements in turn are neighbours in a row.
  int getRunInRow() const;
};

/// One of an instruction's three matrices.
struct Fragment : FragmentLayout {
  ElementType type;

  /// A lane's part is passed in words, each of one element or more.
  int getWordBits() const { return std::max(getBits(type), 32); }
  int countPerWord() const { return getWordBits() / getBits(type); }
  int countWords() const { return size() / countPerWord(); }
};

/// NVIDIA's instructions for 8-bit floats have a *narrow* sum. They align it
/// and the products to the largest of them, and keep only so many bits of each.
constexpr int narrowSumBits = 14;
/// So kernels add it to an f32, and start anew, after at most so many steps.
constexpr int maxNarrowSteps = 128;

struct MatrixInstruction {
  llvm::StringRef name;
  llvm::SmallVector<MatrixUnit, 3> units; ///< Those that it is used on.
  int m, n, k;
  /// The columns of `lhs` and of `rhs` are the steps along k; their rows are
  /// those of m and of n.
  Fragment lhs, rhs, sum;
  /// Whether its factors are first rounded from f32 to TF32.
  bool roundsToTF32 = false;
  /// Whether a subnormal factor or sum becomes zero.
  bool flushesSubnormals = false;
  bool hasNarrowSum = false;

  bool isExact() const { return !roundsToTF32 && !flushesSubnormals; }
  bool isDouble() const { return sum.type == ElementType::F64; }
  bool isFloat8() const { return isFloat(lhs.type) && getBits(lhs.type) == 8; }
  int countLanes() const { return 1 << sum.laneBits.size(); }
  bool isUsedOn(const Target &target) const;
};

llvm::ArrayRef<MatrixInstruction> getMatrixInstructions();

/// The instruction of `target` for these types, or null.
const MatrixInstruction *findMatrixInstruction(const Target &target,
                                               ElementType lhs, ElementType rhs,
                                               ElementType sum);
const MatrixInstruction *findMatrixInstruction(llvm::StringRef name);

} // namespace tenon

#endif // TENON_PLAN_MATRIXINSTRUCTION_H
