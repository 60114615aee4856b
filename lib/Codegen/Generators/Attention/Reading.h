//===- Reading.h - A lane's part of a factor, from memory -------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_READING_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_READING_H

#include "Generators/Attention/Block.h"

namespace tenon::attention {

/// Some lines of the queries, keys or values, and in each the same vectors.
class Reading {
public:
  static Reading ofQueries(const Station &at, llvm::ArrayRef<Point> rows);
  static Reading ofKeys(const Station &at, const Span &keys, const Part &part);
  static Reading ofValues(const Station &at, const Span &keys,
                          const Part &part);

  /// Asks L2 for what can be found without loading anything.
  void announce() const;
  /// Issues the loads.
  void fetch(bool isStreamed = false) const;
  /// Zeros stand past the end of the depth, and in the lines that are not live.
  Held take(llvm::ArrayRef<mlir::Value> areLive = {}) const;

private:
  Reading(const Station &at, NodeId node, llvm::ArrayRef<Point> lines,
          const Positions &along);

  /// Calls `visit` with the line, the first point and the offset of each.
  void forEachVector(
      llvm::function_ref<void(size_t, const Point &, Int)> visit) const;

  Evaluator &values;
  const Problem &problem;
  NodeId node;
  llvm::SmallVector<Point> lines;
  Positions along;
  Span span;
  Vector vector;
  bool isAlongDepth = true;
};

/// `elements`, or zeros unless `isReal` holds. A factor of 0 would not do, as
/// an element may be an infinity.
Values keepIf(KernelBuilder &k, mlir::Value isReal, mlir::ValueRange elements);

/// Where a subgroup gets the keys and values of a tile from.
class Feed {
public:
  virtual ~Feed() = default;

  /// Starts on the tile that has `keys`.
  virtual void open(const Span &keys) = 0;
  virtual Held takeKeys() = 0;
  /// With zeros in the lines that are not live.
  virtual Held takeValues(llvm::ArrayRef<mlir::Value> areLive) = 0;
};

/// Straight from global memory, for a subgroup whose keys are its own.
class DirectFeed final : public Feed {
public:
  explicit DirectFeed(const Station &at) : at(at) {}

  void open(const Span &keys) override;
  Held takeKeys() override { return readKeys(span).take(); }
  Held takeValues(llvm::ArrayRef<mlir::Value> areLive) override {
    return readValues(span).take(areLive);
  }
  /// Asks L2 for a tile.
  void announce(const Span &keys) const;

private:
  Reading readKeys(const Span &keys) const {
    return Reading::ofKeys(at, keys, at.share.tile.ofKeys());
  }
  Reading readValues(const Span &keys) const {
    return Reading::ofValues(at, keys, at.share.tile.ofValues());
  }

  const Station &at;
  Span span;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_READING_H
