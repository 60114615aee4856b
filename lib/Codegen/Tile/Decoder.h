//===- Decoder.h - From memory to an operand --------------------*- C++ -*-===//
//
// A factor that is no plain load passes through registers, where its prologue
// runs. Narrow elements stay as they were loaded until an instruction needs
// them, and are then decoded two at a time. Every generator's factors come this
// way.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_DECODER_H
#define TENON_CODEGEN_TILE_DECODER_H

#include "Tile/Pairs.h"

namespace tenon {

class Decoder {
public:
  /// Gives `factor` as a `type`. If the subgroup `isTogether` wherever it
  /// decodes, its lanes hold any small table between them.
  Decoder(Evaluator &values, NodeId factor, mlir::Type type,
          bool isTogether = false);

  /// Issues the loads that `points` need, and returns what they bring. The
  /// largest tensor may be `streamed` past the caches.
  Values fetch(llvm::ArrayRef<Point> points, bool isStreamed = false);
  /// The same for what a loop has carried here from a `fetch` of equal points.
  /// Returns the rest of `fetched`.
  mlir::ValueRange resume(llvm::ArrayRef<Point> points,
                          mlir::ValueRange fetched);

  /// It is fastest if each two points are neighbours in an instruction's word.
  Values decode(llvm::ArrayRef<Point> points);
  Values decode(const Point &first, const Vector &vector);

private:
  /// This lane's entry of a table, which repeats over the subgroup.
  mlir::Value loadEntry(const Node &table);
  void lookUp(NodeId table, llvm::ArrayRef<Point> points);

  Evaluator &values;
  NodeId factor;
  mlir::Type type;
  /// The loads that can be issued ahead, and the rest.
  llvm::SmallVector<NodeId> early, late;
  llvm::DenseMap<NodeId, mlir::Value> entries; ///< Of the tables in lanes.
  std::optional<Pairs> pairs;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_DECODER_H
