//===- Analysis.h - Builds the Fusion of a kernel ---------------*- C++ -*-===//
//
// A backward sweep asks of each value "at which coordinates is it needed?",
// starting from the results, with each view rewriting the question. A forward
// sweep then makes one node for each answer.
//
// The largest result gives the axes. Those of them that the reductions do not
// depend on, if they have the reduced sizes, *are* the reduced axes: that is
// how a softmax comes to have one space.
//
// A rotation, cat(-y[32:], y[:32]) + y, needs the product y at three indices.
// But the concatenation has split off an axis of size 2, and if a point takes
// both of its values there are two products, side by side, and no choice left.
//
// Products of one input with matrices of different widths fit no space as they
// are. But the narrowest can give the axes, and the others be *folded*: one
// that is four times as wide is then four products, side by side.
//
// A result that is also on the way to a factor, as a norm's is, can be set
// *aside*. It has no say in the axes, and lies where the product needs it.
//
// Attention alone reduces across the results of another reduction. The product
// that gives its scores has a reduced axis of its own, the *depth*.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_ANALYSIS_H
#define TENON_CODEGEN_FUSION_ANALYSIS_H

#include "Fusion/Fusion.h"
#include "Fusion/Views.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallBitVector.h"

namespace tenon::analysis {

inline Shape dropUnits(Shape shape) {
  llvm::erase(shape, 1);
  return shape;
}

/// Names a Request.
using RequestId = std::pair<mlir::Value, unsigned>;

/// One value at one position.
struct Request {
  Coordinates at;
  llvm::SmallVector<RequestId, 2> operands;
  /// Of an insert_slice: when it is its first operand, and not its second.
  llvm::SmallVector<Condition, 0> conditions;
  /// Of a gather: its indices.
  llvm::SmallVector<LinearIndex, 0> indices;
  std::optional<NodeId> node;
};

/// What a loaded digit stands for.
struct Lookup {
  mlir::Operation *op;
  RequestId index;
  Size limit;
  std::optional<NodeId> node;
};

/// One part of a result.
struct Output {
  unsigned result;
  RequestId value;
  Coordinates target;
  std::optional<RequestId> mask;
};

class Analysis {
public:
  Analysis(KernelOp kernel, const Shapes &shapes)
      : kernel(kernel), body(kernel.getBody().front()), shapes(shapes),
        reductions(llvm::filter_to_vector(llvm::make_pointer_range(body),
                                          isReduction)),
        placed(llvm::to_vector(llvm::seq(kernel.getNumResults()))) {}

  llvm::Expected<Fusion> run();
  /// Makes `run` set results aside, if there are any for that.
  bool chooseAsides();
  /// Makes `run` fold the results, if this is a kernel for that.
  bool chooseFolds();

private:
  /// Deals `axes` to the dimensions of `shape` that are not unit ones.
  Coordinates place(const Shape &shape, llvm::ArrayRef<AxisId> axes) const;
  Coordinates getSummed(mlir::Operation *reduction) const;
  Coordinates intoReduction(mlir::Operation *op, unsigned operand,
                            const Coordinates &at) const;

  std::optional<LinearIndex> findIota(mlir::Value indices, Coordinates at,
                                      const Size &limit);
  LinearIndex lookUp(mlir::Operation *op, mlir::Value indices,
                     const Coordinates &at, const Size &limit);
  template <typename Op>
  Coordinates followIndices(Op op, mlir::Value whole, const Coordinates &at);
  Coordinates pin(Coordinates at, int64_t part) const;

  RequestId request(mlir::Value value, Coordinates at);
  void requestOperands(mlir::Operation *op, Request &r);
  void requestOutput(unsigned result, const Coordinates &at);
  LinearIndex placeFold(unsigned result, int fold, int part) const;
  void requestResult(unsigned result);
  void sweepBackward();

  PutOp getPut(unsigned result) const {
    return body.back().getOperand(result).getDefiningOp<PutOp>();
  }
  Shape getStoredShape(unsigned result) const;
  void createAxes(const llvm::SmallBitVector &isReduced);
  std::optional<Coordinates> placeResult(unsigned index) const;
  AxisSet getRequestedAxes(mlir::Operation *reduction);
  llvm::SmallBitVector findReducedResultAxes();
  void chooseParts();
  llvm::Error checkRequests();
  bool areFoldsEven() const;

  bool isAnswered(RequestId id) {
    return requests[id.first][id.second].node.has_value();
  }
  NodeId getNode(RequestId id) {
    return requests[id.first][id.second].node.value_or(0);
  }
  llvm::SmallVector<Lookup *> getLookups(const LinearIndex &index);
  bool isReady(const Request &request);
  llvm::SmallVector<NodeId, 0> addChecks(const LinearIndex &index);
  NodeId addNode(Node node);
  NodeId addLoad(mlir::Value tensor, const Request &request,
                 llvm::ArrayRef<Size> strides, int64_t alignment);
  NodeId addReduction(mlir::Operation *op, llvm::ArrayRef<NodeId> inputs);
  NodeId addGather(mlir::Value value, const Request &request, NodeId element);
  NodeId makeNode(mlir::Value value, const Request &request);
  void addStore(const Output &output);
  void sweepForward();
  void simplifySpace();

  KernelOp kernel;
  mlir::Block &body;
  const Shapes &shapes;
  Fusion fusion;
  llvm::SmallVector<mlir::Operation *> reductions;
  llvm::SmallVector<unsigned> placed, asides; ///< The results.
  /// Without unit sizes: the largest result's shape, and what is reduced.
  Shape largest, reducedSizes;
  Axes ofLargest, parallel, reduced;
  mlir::Operation *scoring = nullptr; ///< Attention's first product.
  AxisId depth = 0;
  /// Those of which a point takes every value, one for each part of the
  /// results.
  Axes pinned;
  int pinnedParts = 1;
  /// If not empty: how many times each result is as large as the space.
  llvm::SmallVector<int> folds;
  /// The dimensions of `largest` that all results begin with, and do not fold.
  size_t unfolded = 0;
  /// For each node, how many stages must have run before it is known.
  llvm::SmallVector<size_t> stagesBefore;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Request, 1>> requests;
  llvm::MapVector<unsigned, Lookup> lookups; ///< By digit.
  llvm::SmallVector<Output, 1> outputs;
};

} // namespace tenon::analysis

#endif // TENON_CODEGEN_FUSION_ANALYSIS_H
