//===- IndexSpace.h - A kernel's axes, and indices over them ----*- C++ -*-===//
//
// Nearly every view keeps an index linear in the kernel's axes, so that a
// stride can be read off it. The exception is a collapse_shape, which divides.
// Reading element i of a 4x6 tensor collapsed to 24:
//
//  - The axis is split, i = 6 * a + b, and the element is [a, b]. If every
//    tensor of the kernel then turns out to be dense, the halves merge again.
//  - Where another view has already split it as 8 x 3, the element is
//    [i / 6, i % 6]. These are *digits*, and they too vanish from the offset of
//    a dense tensor.
//
// Digits also stand for whatever else is not linear: an index that is clamped
// to a piece of a concatenation, and one that a gather reads from a tensor.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_INDEXSPACE_H
#define TENON_CODEGEN_FUSION_INDEXSPACE_H

#include "tenon/Plan/Size.h"

#include <bitset>
#include <utility>

namespace tenon {

using AxisId = unsigned;
using AxisSet = std::bitset<128>;
using Axes = llvm::SmallVector<AxisId>;

/// `scale` times 1, an axis's coordinate, or a digit.
struct Term {
  enum class Kind : uint8_t { Constant, Axis, Digit };

  Kind kind;
  unsigned id;
  Size scale;

  bool is(Kind other, unsigned otherId) const {
    return kind == other && id == otherId;
  }
  bool operator==(const Term &) const = default;
};

/// A sum of terms.
struct LinearIndex {
  llvm::SmallVector<Term, 2> terms; ///< Ordered by kind and id.

  void add(Term term);
  void add(const LinearIndex &other, const Size &scale = 1);
  void add(const Size &constant) { add({Term::Kind::Constant, 0, constant}); }
  /// Removes the term that is a plain number, and returns that, or 0.
  int64_t takeNumber();
  bool operator==(const LinearIndex &) const = default;
};

struct Digit {
  enum class Kind : uint8_t {
    Quotient,  ///< `dividend / divisor`.
    Remainder, ///< `dividend % divisor`.
    Clamped,   ///< The number in [0, `divisor`) that is nearest to `dividend`.
    Loaded,    ///< The value of `node`, which is in [0, `divisor`).
  };

  Kind kind;
  LinearIndex dividend;
  Size divisor;
  AxisSet axes;     ///< Those that it depends on.
  uint64_t largest; ///< A bound on its value.
  unsigned node = 0;

  bool operator==(const Digit &) const = default;
};

class IndexSpace {
public:
  //===--- Building ---===//

  AxisId addAxis(const Size &size, bool reduced);
  LinearIndex getCoordinate(AxisId axis) const;

  /// Quotient and remainder. May split an axis, which leaves earlier indices
  /// stale: whoever builds the space starts over while `takeSplit` is true.
  std::pair<LinearIndex, LinearIndex> divide(const LinearIndex &index,
                                             const Size &divisor);
  bool takeSplit() { return std::exchange(hasSplit, false); }
  void allowSplits(bool allowed) { maySplit = allowed; }

  /// Whether 0 <= `index` < `limit`, if that is the same at every point.
  std::optional<bool> isWithin(const LinearIndex &index,
                               const Size &limit) const;
  LinearIndex clamp(const LinearIndex &index, const Size &limit);

  /// A new digit below `limit` that depends at most on `axes`. Once the space
  /// is simplified, `bind` must say which node it is.
  unsigned addLoadedDigit(const Size &limit, const AxisSet &axes);
  void bind(unsigned digit, unsigned node, const AxisSet &axes);

  /// The sum of `coordinates[i] * strides[i]`.
  LinearIndex linearize(llvm::ArrayRef<LinearIndex> coordinates,
                        llvm::ArrayRef<Size> strides) const;

  /// Ends the building: merges the axes that all of `indices` walk as one, and
  /// drops those of size 1, keeping at least one parallel and one reduced. If
  /// it `keepsOrder`, the reduced axes still count the steps as they first did.
  void simplify(llvm::SmallVector<LinearIndex *> indices, bool keepsOrder);

  /// For asking what suits another launch. Strides stay as they are.
  void resize(AxisId axis, const Size &size) { axes[axis].size = size; }

  //===--- Queries ---===//

  unsigned getNumAxisIds() const { return axes.size(); }
  llvm::ArrayRef<AxisId> getParallelAxes() const { return parallel; }
  llvm::ArrayRef<AxisId> getReducedAxes() const { return reduced; }
  /// One of size 1 on which nothing depends, for a side that has no other.
  AxisId getUnitAxis() const { return unit; }
  bool isReduced(AxisId axis) const { return axes[axis].reduced; }
  Size getSize(AxisId axis) const { return axes[axis].size; }
  Size getSize(llvm::ArrayRef<AxisId> group) const;
  llvm::ArrayRef<Digit> getDigits() const { return digits; }

  /// The digits that `index` depends on, each after those that it does.
  llvm::SmallVector<unsigned> listDigits(const LinearIndex &index) const;
  /// The axes that `index` depends on.
  AxisSet getAxes(const LinearIndex &index) const;
  /// What a step along `axis` adds to `index`, if that is always the same.
  std::optional<Size> getStride(const LinearIndex &index, AxisId axis) const;
  /// A bound on how many values `index` takes.
  Size countValues(const LinearIndex &index) const;
  /// A bound on the magnitude of `index` and of its partial sums.
  uint64_t getBound(const LinearIndex &index) const;

private:
  struct Axis {
    Size size;
    bool reduced;
    std::optional<std::pair<AxisId, AxisId>> halves; ///< Outer and inner.
  };

  bool isBelow(const LinearIndex &index, const Size &limit) const;
  bool splitAxisAt(const LinearIndex &index, const Size &divisor);
  Term getDigitTerm(Digit::Kind kind, const LinearIndex &dividend,
                    const Size &divisor);
  bool rejoinDigits(LinearIndex &index) const;
  bool tryMerge(AxisId outer, AxisId inner,
                llvm::ArrayRef<LinearIndex *> indices);
  Axes listAxes(bool wantReduced);
  /// The reduced axes, each replaced by any halves that it has.
  Axes listSteps() const;

  llvm::SmallVector<Axis> axes;
  llvm::SmallVector<Digit, 0> digits; ///< A digit refers only to earlier ones.
  Axes parallel, reduced;
  AxisId unit = 0;
  bool hasSplit = false, maySplit = true;
};

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_INDEXSPACE_H
