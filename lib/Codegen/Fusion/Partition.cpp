//===- Partition.cpp - Which values go through memory ---------------------===//

#include "Fusion/Partition.h"

#include "Fusion/Fusion.h"
#include "Fusion/Puts.h"

#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Scores.h"
#include "tenon/Transforms/Stored.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tenon;

bool tenon::isCheapToRepeat(const Size &outputs, const Size &length) {
  constexpr int64_t shortReduction = 8, workOfOneLaunch = 1 << 20;
  return length.max() <= shortReduction ||
         (outputs * length).max() <= workOfOneLaunch;
}

/// The ops from attention's first product to its softmax. Their results exist
/// only in that kernel.
static DenseSet<Operation *> findScoreOps(Block &block) {
  DenseSet<Operation *> ops;
  for (SoftmaxMatmulOp op : block.getOps<SoftmaxMatmulOp>())
    if (std::optional<ScorePath> path = ScorePath::find(op);
        path && !op.getOtherwise()) {
      ops.insert(path->product);
      for (OpOperand *use : path->uses)
        ops.insert(use->getOwner());
    }
  return ops;
}

static bool isUniform(Value value) {
  return !isa<TensorType>(value.getType()) ||
         value.getDefiningOp<tensor::SplatOp>();
}

namespace {

/// An op that gets a kernel, and the epilogue that has joined it so far.
class Group {
public:
  Group(Operation *anchor, const Shapes &shapes)
      : shapes(&shapes),
        length(isReduction(anchor) ? product(shapes.getReducedSizes(anchor))
                                   : Size(1)),
        mayRepeat(isReduction(anchor) &&
                  !(isa<ContractionOpInterface>(anchor) &&
                    isBatchInvariant(anchor))) {
    add(anchor);
  }

  bool contains(Value value) const {
    return members.contains(value.getDefiningOp());
  }

  /// A view changes the shape that the kernel stores, so it joins only if
  /// nothing else still needs a value of the old shape.
  bool accepts(Operation *op, bool feedsReduction) const {
    if (isClosed || openUses.size() >= maxKernelTensors)
      return false;
    if (!isView(op) && !(fills(op) && contains(op->getOperand(0))))
      return isElementwise(op);
    Value result = op->getResult(0);
    if (openUses.size() != 1 || openUses.begin()->second != 1)
      return false;
    Size elements = shapes->countElements(result);
    if (!isa<BroadcastOp>(op) ||
        elements == shapes->countElements(op->getOperand(0)))
      return true;
    // Storing the copies pays only if it saves a launch.
    return mayRepeat && !feedsReduction && isCheapToRepeat(elements, length);
  }

  void add(Operation *op) {
    for (Value operand : op->getOperands())
      if (contains(operand) && --openUses[operand] == 0)
        openUses.erase(operand);
    openUses[op->getResult(0)] = op->getResult(0).getNumUses();
    members.insert(op);
  }

  void close() { isClosed = true; }

  /// What later kernels need of it. They compute the `cheap` ops again, if the
  /// operands of those take fewer bytes.
  SmallVector<Value> getStored(function_ref<bool(Operation *)> isCheap) const {
    DenseSet<Value> stored(llvm::from_range, llvm::make_first_range(openUses));
    auto getBytes = [](Value value) {
      return getByteSize(getElementTypeOrSelf(value));
    };
    for (Operation *op : llvm::reverse(members)) {
      Value result = op->getResult(0);
      if (!stored.contains(result) || !isCheap(op))
        continue;
      llvm::SmallSetVector<Value, 2> needed;
      int bytes = 0;
      for (Value operand : op->getOperands())
        if (!stored.contains(operand) && !isUniform(operand) &&
            needed.insert(operand))
          bytes += getBytes(operand);
      // A square's operand is no smaller, but may give way in its turn.
      bool isSquare =
          op->getNumOperands() == 2 && llvm::all_equal(op->getOperands());
      if ((bytes < getBytes(result) || isSquare) &&
          llvm::all_of(needed, [&](Value value) { return contains(value); })) {
        stored.erase(result);
        stored.insert_range(needed);
      }
    }
    SmallVector<Value> values;
    for (Operation *op : members)
      if (stored.contains(op->getResult(0)))
        values.push_back(op->getResult(0));
    return values;
  }

private:
  const Shapes *shapes;
  Size length; ///< The elements that are reduced into each result.
  /// Whether a broadcast may join. No kernel repeats an ordered product.
  bool mayRepeat;
  bool isClosed = false;
  llvm::SetVector<Operation *> members;
  /// The values that it would store if it ended here, and their uses outside
  /// it.
  DenseMap<Value, unsigned> openUses;
};

} // namespace

SmallVector<SmallVector<Value>>
tenon::partitionIntoKernels(Block &block, const Shapes &shapes) {
  Cuts cuts = findCuts(block, shapes);
  DenseSet<Value> feeding = findValuesThatFeedReductions(block);
  DenseSet<Operation *> scores = findScoreOps(block);
  SmallVector<Group, 0> groups;
  // How many groups must have run before a value can be computed. An op may
  // join only the last of them, and only if it reads that group directly.
  DenseMap<Value, size_t> level;

  for (Operation &op : block.without_terminator()) {
    size_t last = 0;
    for (Value operand : op.getOperands())
      last = std::max(last, level.lookup(operand));
    if (scores.contains(&op) || cuts.unstored.contains(&op)) {
      level[op.getResult(0)] = last;
      continue;
    }
    auto isAvailable = [&](Value operand) {
      return level.lookup(operand) < last || groups[last - 1].contains(operand);
    };
    if (last != 0 && llvm::all_of(op.getOperands(), isAvailable) &&
        groups[last - 1].accepts(&op, feeding.contains(op.getResult(0)))) {
      groups[last - 1].add(&op);
    } else if (isAnchor(&op) || cuts.stored.contains(&op)) {
      groups.emplace_back(&op, shapes);
      last = groups.size();
    }
    // Whatever is made from a stored mask would take more bytes.
    if (cuts.closing.contains(&op) || isa<PutOp>(op) ||
        (isStored(&op) && getElementTypeOrSelf(op.getResult(0)).isInteger(1)))
      groups[last - 1].close();
    level[op.getResult(0)] = last;
  }
  // A product is fastest on plain loads, but other reductions do not mind.
  auto isCheap = [&](Operation *op) {
    return estimateInstructions(op) == 1 && !cuts.stored.contains(op) &&
           feeding.contains(op->getResult(0)) &&
           llvm::all_of(op->getUsers(), [](Operation *user) {
             return isElementwise(user) || isa<ReduceOp>(user);
           });
  };
  return llvm::map_to_vector(
      groups, [&](const Group &group) { return group.getStored(isCheap); });
}
