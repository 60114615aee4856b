//===- Evaluator.h - "This value at this point" -----------------*- C++ -*-===//
//
// Generators choose points; the evaluator emits what a node of the fusion is
// there. It remembers each result under the coordinates that the node depends
// on, so a thread that asks for several rows of a matrix-vector product loads
// the vector once.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_EVALUATOR_H
#define TENON_CODEGEN_EMIT_EVALUATOR_H

#include "Emit/Divisor.h"
#include "Fusion/Fusion.h"

namespace tenon {

/// A coordinate for each axis of the space, always within its bounds.
using Point = llvm::SmallVector<Int, 6>;

/// `width` neighbouring points along `axis`.
struct Vector {
  AxisId axis = 0;
  int width = 1;
  /// An access that is aligned at the first point because the generator looked
  /// at its address.
  const Access *peeledFor = nullptr;

  Point getLane(Point first, int lane) const {
    first[axis] = first[axis] + lane;
    return first;
  }
  llvm::SmallVector<Point, 0> getLanes(const Point &first) const {
    return llvm::map_to_vector<0>(
        llvm::seq(width), [&](int lane) { return getLane(first, lane); });
  }
};

/// Values that are ready to be stored.
struct Write {
  const Access *access;
  Point first;
  Vector vector;
  Values lanes;
};
using Writes = llvm::SmallVector<Write, 0>;

class Evaluator {
public:
  Evaluator(KernelBuilder &k, const Fusion &fusion) : k(k), fusion(fusion) {}

  KernelBuilder &getBuilder() const { return k; }
  const Fusion &getFusion() const { return fusion; }

  Point getOrigin() const;
  /// Places `point` at the `flat`th vector of `group`, whose last axis varies
  /// fastest, by `width` elements.
  Point locate(Point point, llvm::ArrayRef<AxisId> group, Int flat,
               int width = 1) const;
  /// Places it at the vector that holds element `position` of `group`, or past
  /// the end at the last.
  Point locateClamped(Point point, llvm::ArrayRef<AxisId> group, Int position,
                      int width = 1) const;

  /// Issues the loads that `roots` need on `vector`, as wide as they can be.
  /// Without this, `at` loads single elements as it meets them.
  void prefetch(llvm::ArrayRef<NodeId> roots, const Point &first,
                const Vector &vector = {});
  mlir::Value at(NodeId root, const Point &point);
  /// Emits what the stores per element need that is the same all along the row
  /// of `output`, once its totals are known.
  void computeRowInvariants(const Point &output);
  /// Supplies the result of `reduction` at `point`.
  void setTotal(const Reduction &reduction, const Point &point,
                mlir::Value total);
  /// Supplies those of a reduction of the prelude, as an array over its rows.
  void setTotals(const Reduction &reduction, mlir::Value array) {
    totals[&fusion.nodes[reduction.total]] = array;
  }
  /// Supplies a node that the generator has loaded by itself.
  void supply(NodeId id, const Point &point, mlir::Value value) {
    known[getKey(id, point)] = value;
  }

  /// What the stores of one kind write on `vector`. A thread should compute all
  /// its writes before it makes any, since no load can move above a store.
  Writes computeWrites(const Point &first, const Vector &vector = {},
                       Per per = Per::Output);
  void write(llvm::ArrayRef<Write> writes);

  Int evaluate(const LinearIndex &index, const Point &point);
  /// In elements: what loops over the reduced axes leave alone, what they
  /// change, and a constant.
  struct Offset {
    Int parallel, reduced;
    int64_t immediate = 0;
  };
  Offset getOffset(const Access &access, const Point &point);
  mlir::Value getAddress(const Access &access, const Point &point);
  /// The elements of `vector.peeledFor` between an aligned vector's start and
  /// `point`.
  Int getSkew(const Point &point, const Vector &vector);
  int64_t getAlignment(const Access &access, const Point &first,
                       const Vector &vector) const;

private:
  using Key = llvm::SmallVector<uintptr_t, 4>;

  Key getKey(NodeId id, const Point &point) const;
  mlir::Value recall(NodeId id, const Point &point);
  mlir::Value emitDigit(const Digit &digit, const Point &point);
  /// An axis's coordinate, 1, or a digit that divides those by powers of 2.
  std::optional<Int> findPlainVariable(const Term &term, const Point &point,
                                       int depth = 0) const;
  Int getVariable(const Term &term, const Point &point);
  Values load(const Access &access, const Point &first, const Vector &vector);
  mlir::Value emitUniform(mlir::Value value);
  mlir::Value emitCompute(const Node &node, const Point &point);
  mlir::Value emitChoice(const Node &node, const Point &point);
  mlir::Value emitChecked(const Node &node, const Point &point);
  mlir::Value emitField(const Node &node, const Point &point);
  mlir::Value loadTotal(const Node &node, const Point &point);
  mlir::Value emitNode(const Node &node, const Point &point);

  KernelBuilder &k;
  const Fusion &fusion;
  llvm::DenseMap<Key, mlir::Value> known;
  llvm::DenseMap<mlir::Value, Divisor> divisors;
  llvm::DenseMap<const Node *, mlir::Value> totals;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_EVALUATOR_H
