//===- Decoder.h - From memory to an operand --------------------*- C++ -*-===//
//
// A factor that is no plain load passes through registers, where its prologue
// runs. Narrow elements stay narrow until an instruction needs them, and are
// then decoded several at a time. Every generator's factors come this way.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_DECODER_H
#define TENON_CODEGEN_TILE_DECODER_H

#include "Emit/Evaluator.h"

namespace tenon {

class Decoder {
public:
  /// Gives `factor` as a `type`, for points that come `width` at a time.
  Decoder(Evaluator &values, NodeId factor, mlir::Type type, int width);

  /// The elements at `points` as they travel. All-zero bits decode to zero.
  Values read(llvm::ArrayRef<Point> points) const;
  Values read(const Point &first, const Vector &vector) const;
  Values decode(Values elements) const;

private:
  Evaluator &values;
  NodeId source;
  mlir::Type type;
  bool isPacked = false; ///< Whether `source` is not yet the factor.
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_DECODER_H
