//===- Fields.h - From narrow elements to pairs of floats -------*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_FIELDS_H
#define TENON_CODEGEN_TILE_FIELDS_H

#include "Emit/Evaluator.h"

namespace tenon {

/// Takes elements of up to 8 bits straight from the words that were loaded.
class Fields {
public:
  Fields(Evaluator &values, mlir::FloatType type)
      : k(values.getBuilder()), values(values), type(type) {}

  /// What `extract` adds to an integer of so many bits.
  int64_t getBias(unsigned bits, bool isSigned) const;
  /// A vector of the node's values at two points, plus that.
  mlir::Value extract(NodeId id, llvm::ArrayRef<Point> points, bool isSigned);
  /// The same for a minifloat, which becomes a `wide`, with no bias.
  mlir::Value widen(NodeId id, llvm::ArrayRef<Point> points, mlir::Type wide);
  /// A word that starts with the node's bits. Anything may follow.
  mlir::Value align(NodeId id, const Point &point);
  /// A vector of `number` twice.
  mlir::Value splat(int64_t number) const;

private:
  /// Where a field starts.
  struct Bit {
    mlir::Value word;
    int64_t number;
  };

  /// The least float that counts in ones.
  int64_t getBase() const;
  mlir::Value shift(mlir::Value word, Int bits);
  Bit locate(NodeId id, const Point &point);
  /// A word whose halves start with the two fields.
  mlir::Value spread(Bit low, Bit high);

  KernelBuilder &k;
  Evaluator &values;
  mlir::FloatType type;
  llvm::DenseMap<std::pair<mlir::Value, mlir::AffineExpr>, mlir::Value> shifted;
  llvm::DenseMap<mlir::Value, Values> words; ///< Of a vector or a scalar.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, Values> widened;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_FIELDS_H
