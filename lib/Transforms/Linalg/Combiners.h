//===- Combiners.h - How a body accumulates into an output ------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_COMBINERS_H
#define TENON_LIB_TRANSFORMS_LINALG_COMBINERS_H

#include "LoopNest.h"

namespace tenon {

/// An op that combines a partial result with one more term.
struct Accumulation {
  mlir::Operation *combiner;
  ReductionKind kind;
  mlir::Value term;
};

std::optional<Accumulation> matchAccumulation(const LoopNest &nest,
                                              mlir::Value yielded,
                                              mlir::Value partial);

/// A term competes with the best one so far, and one output keeps the winner.
/// Another may keep the index that came with it. The first of equals wins.
struct Contest {
  enum class NaN : uint8_t {
    Wins,
    Loses,
    Stops, ///< It becomes the best, but the position stays.
  };

  ReductionKind kind;
  NaN nan;
  const StructuredOp::Operand *best, *position;
  mlir::Value term, index;
};

/// The contest whose best term or position is `output`, which is one of the
/// nest's own.
std::optional<Contest> matchContest(const LoopNest &nest,
                                    const StructuredOp::Operand &output);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_COMBINERS_H
