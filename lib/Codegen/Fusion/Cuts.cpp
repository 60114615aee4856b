//===- Cuts.cpp - Ops whose results are stored, not computed again --------===//

#include "Fusion/Cuts.h"

#include "Fusion/Decoding.h"
#include "Fusion/Puts.h"
#include "Fusion/Widening.h"

#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/Stored.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SparseBitVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tenon;

/// A value that is read along more paths of views than this is stored. Stacked
/// stencils would otherwise grow a kernel exponentially.
constexpr size_t maxRecomputations = 32;

void tenon::hoist(Value value) {
  Block &block = *value.getParentBlock();
  DenseSet<Value> needed = {value};
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(block.without_terminator()))
    if (needed.contains(op.getResult(0)))
      needed.insert_range(ops.emplace_back(&op)->getOperands());
  for (Operation *op : ops)
    if (op != &block.front())
      op->moveBefore(&block.front());
}

/// Whether `op` finds its elements at other coordinates of its operands.
static bool moves(Operation *op) {
  return isView(op) || isIndexing(op) || isa<UnpackOp>(op);
}

/// Whether `op` takes instructions in each kernel that needs its result.
static bool isRecomputed(Operation *op) {
  return isElementwise(op) || (isIndexing(op) && !isa<IotaOp>(op));
}

bool tenon::isAnchor(Operation *op) {
  return isReduction(op) || isa<PutOp>(op);
}

/// The ops that would be computed again too often.
static DenseSet<Operation *> findOverusedOps(Block &block) {
  DenseSet<Operation *> overused;
  DenseMap<Value, llvm::SmallSetVector<unsigned, 2>> paths;
  unsigned numPaths = 0;
  for (Operation &op : llvm::reverse(block)) {
    SmallVector<unsigned> own;
    if (op.getNumResults() == 1)
      own = paths[op.getResult(0)].takeVector();
    if (isRecomputed(&op) && own.size() > maxRecomputations) {
      overused.insert(&op);
      noteDeclined(&op, "it would be computed again for each of " +
                            Twine(own.size()) + " uses");
    }

    bool startsPath = own.empty() || isAnchor(&op) || overused.contains(&op);
    if (startsPath)
      own.resize(1);
    for (Value operand : op.getOperands()) {
      if (startsPath || moves(&op))
        for (unsigned &path : own)
          path = numPaths++;
      if (isa<TensorType>(operand.getType()))
        paths[operand].insert_range(own);
    }
  }
  return overused;
}

namespace {
/// What a kernel needs to compute a value.
struct Expression {
  llvm::SmallSetVector<Value, 2> sources; ///< Arguments and stored values.
  llvm::SparseBitVector<> ops;            ///< The recomputed ones, by position.
};
} // namespace

/// Whether the expression of `op` has grown too large to grow further.
static bool isFull(Operation *op, const Expression &expression) {
  // A shared value is cut sooner, or each of its users could be cut in turn,
  // with a copy of all that they share.
  size_t maxOps =
      llvm::all_equal(op->getUsers()) ? maxKernelOps : maxKernelOps * 4 / 5;
  if (size_t count = expression.sources.size(); count > maxKernelTensors)
    noteDeclined(op, "its kernel already reads " + Twine(count) + " values");
  else if (count = expression.ops.count(); count > maxOps)
    noteDeclined(op, "its kernel already has " + Twine(count) + " ops");
  else
    return false;
  return true;
}

/// The ops that end a kernel because it is full.
static DenseSet<Operation *> findClosingOps(Block &block) {
  DenseSet<Operation *> closing;
  DenseMap<Value, Expression> expressions;
  for (BlockArgument argument : block.getArguments())
    expressions[argument].sources.insert(argument);
  for (auto [position, op] : llvm::enumerate(block.without_terminator())) {
    Expression own;
    for (Value operand : op.getOperands()) {
      own.sources.insert_range(expressions[operand].sources);
      own.ops |= expressions[operand].ops;
    }
    if (isRecomputed(&op)) {
      own.ops.set(position);
      if (isFull(&op, own))
        closing.insert(&op);
    }
    Value result = op.getResult(0);
    if (isAnchor(&op) || closing.contains(&op))
      expressions[result].sources.insert(result);
    else
      expressions[result] = std::move(own);
  }
  return closing;
}

int64_t tenon::estimateInstructions(Operation *op) {
  if (!isElementwise(op))
    return 0;
  bool isNative = isa<arith::ArithDialect>(op->getDialect())
                      ? !isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp,
                             arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(op)
                      : isa<math::AbsFOp, math::AbsIOp, math::FmaOp,
                            math::IsInfOp, math::IsNaNOp>(op);
  return isNative ? 1 : 10;
}

/// How many times the kernel of `user` computes each element of its `operand`.
static int64_t countRepeats(Operation *user, Value operand,
                            const Shapes &shapes) {
  // A tile shares what it computes among this many outputs.
  constexpr int64_t tileSide = 64;
  int64_t own = shapes.countElements(operand).max();
  Size results = shapes.countElements(user->getResult(0));
  if (own == 0 || !isa<BroadcastOp, GatherOp, ContractionOpInterface>(user))
    return 1;
  if (!isReduction(user))
    return results.max() / own;
  Size length = product(shapes.getReducedSizes(user));
  int64_t repeats = (results * length).max() / own;
  return repeats / std::clamp<int64_t>(own / length.max(), 1, tileSide);
}

/// The ops that decode the weights of products with few rows.
static DenseSet<Operation *> findWeightDecoding(Block &block,
                                                const Shapes &shapes) {
  DenseSet<Operation *> ops;
  for (Operation *product : block.getOps<ContractionOpInterface>())
    for (OpOperand &factor : product->getOpOperands()) {
      Size terms = shapes.countElements(product->getResult(0)) *
                   tenon::product(shapes.getReducedSizes(product));
      if (terms.max() / maxRowsWithoutCopy <=
          shapes.countElements(factor.get()).max())
        ops.insert_range(findDecodingOps(factor));
    }
  return ops;
}

/// The conversion to a minifloat that `factor` is, if moved, widened or scaled.
static Operation *findNarrowing(Value factor) {
  llvm::SetVector<Value> sources(&factor, &factor + 1);
  for (size_t next = 0; next < std::min(sources.size(), maxKernelOps); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_present<arith::TruncFOp>(op) &&
        isMinifloat(getElementTypeOrSelf(sources[next])))
      return op;
    if (op && !isa<BroadcastOp>(op) &&
        (isView(op) || isa<arith::ExtFOp, arith::MulFOp>(op)))
      sources.insert_range(op->getOperands());
  }
  return nullptr;
}

/// The elementwise op that `factor` is, if moved but not repeated.
static Operation *findArithmetic(Value factor) {
  Operation *op = factor.getDefiningOp();
  while (op && isView(op) && !isa<BroadcastOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op && isElementwise(op) ? op : nullptr;
}

/// Tiles are fastest on a factor that they can copy as it is, and the kernel of
/// a norm or a maximum that the factor needs can store it without a launch.
/// That is done for a dense product. A quantised factor is smaller still, and
/// so is stored for any product, and without such a kernel if it is large.
static DenseSet<Operation *> findStoredFactors(Block &block,
                                               const Shapes &shapes) {
  constexpr int64_t large = 1 << 18, dense = 8;
  DenseSet<Operation *> stored, afterReduce;
  for (Operation &op : block.without_terminator())
    for (Value operand : op.getOperands()) {
      if (isa<ReduceOp>(op) ||
          (!isAnchor(&op) && afterReduce.contains(operand.getDefiningOp())))
        afterReduce.insert(&op);
      if (!isa<ContractionOpInterface>(op))
        continue;
      int64_t repeats = shapes.countElements(operand).max() > large
                            ? countRepeats(&op, operand, shapes)
                            : 1;
      if (Operation *narrowing = findNarrowing(operand)) {
        if (afterReduce.contains(narrowing) || repeats > 1)
          stored.insert(narrowing);
      } else if (Operation *last = findArithmetic(operand);
                 afterReduce.contains(last) && repeats >= dense) {
        stored.insert(last);
      }
    }
  return stored;
}

/// The elementwise ops that a broadcast or a contraction would repeat at more
/// cost than a kernel of their own. A `quantised` factor costs its product
/// nothing.
static DenseSet<Operation *>
findCostlyOps(Block &block, const Shapes &shapes,
              const DenseSet<Operation *> &quantised) {
  // In instructions: what hides behind a load, what a trip through memory costs
  // an element, and what a launch costs.
  constexpr double hidden = 16, perElement = 100, perLaunch = 5e7;
  DenseSet<Operation *> costly, decoding = findWeightDecoding(block, shapes);
  // The dearest path from memory to a value, and the last op on it.
  DenseMap<Value, std::pair<int64_t, Operation *>> paths;
  for (Operation &op : block.without_terminator()) {
    std::pair<int64_t, Operation *> dearest(0, nullptr);
    for (Value operand : op.getOperands()) {
      auto [cost, last] = paths.lookup(operand);
      if (!last || costly.contains(last) || decoding.contains(last) ||
          (isa<ContractionOpInterface>(op) &&
           quantised.contains(findNarrowing(operand))))
        continue;
      int64_t repeats = countRepeats(&op, operand, shapes);
      auto elements = static_cast<double>(shapes.countElements(operand).max());
      double extra =
          static_cast<double>(cost) * static_cast<double>(repeats - 1);
      if (static_cast<double>(cost) > hidden &&
          (extra - perElement) * elements > perLaunch) {
        costly.insert(last);
        noteDeclined(&op,
                     llvm::formatv("its operand would be computed up to {0} "
                                   "times, at about {1} instructions each",
                                   repeats, cost));
      } else if (cost > dearest.first) {
        dearest = {cost, last};
      }
    }
    if (isStored(&op))
      continue;
    if (isElementwise(&op))
      paths[op.getResult(0)] = {dearest.first + estimateInstructions(&op), &op};
    else if (moves(&op))
      paths[op.getResult(0)] = dearest;
  }
  return costly;
}

DenseSet<Value> tenon::findValuesThatFeedReductions(Block &block) {
  DenseSet<Value> feeding;
  for (Operation &op : llvm::reverse(block.without_terminator()))
    if (fills(&op)) // Its indices and mask are read by a product's kernel.
      feeding.insert_range(op.getOperands().drop_front());
    else if (isAnchor(&op) ? isReduction(&op)
                           : feeding.contains(op.getResult(0)))
      feeding.insert_range(op.getOperands());
  return feeding;
}

/// The last op of each unbranched run that starts with a concatenation.
static llvm::SetVector<Operation *> findEndsOfJoins(Block &block) {
  llvm::SetVector<Operation *> ends;
  DenseSet<Operation *> passed;
  for (Operation *end : block.getOps<tensor::InsertSliceOp>()) {
    for (Operation *op = end; passed.insert(op).second;
         op = *op->user_begin()) {
      if (!isView(op))
        end = op;
      Operation *user = *op->user_begin();
      if (!op->hasOneUse() || isa<BroadcastOp, GatherOp, UnpackOp>(user) ||
          !(isElementwise(user) || moves(user))) {
        ends.insert(end);
        break;
      }
    }
  }
  return ends;
}

/// A concatenation that only reorders what a reduction made, as a rotation
/// does, is better off in that kernel than in the next reduction's, which would
/// repeat it. So its end is stored, and --tenon-merge-kernels does the rest.
/// Not so after a product of matrices, which would have to give up its tiles.
/// A table of costly values that several such ends need is stored too.
static DenseSet<Operation *> findJoinedEpilogues(Block &block,
                                                 const Shapes &shapes) {
  constexpr int maxRepeatedTables = 2;
  DenseSet<Value> feeding = findValuesThatFeedReductions(block);
  DenseSet<Operation *> stored;
  llvm::MapVector<Operation *, int> tables;
  for (Operation *end : findEndsOfJoins(block)) {
    Size elements = shapes.countElements(end->getResult(0));
    auto isAsLarge = [&](Value x) {
      return shapes.countElements(x) == elements;
    };
    llvm::SetVector<Operation *> needed(&end, &end + 1);
    for (size_t next = 0; next < std::min(needed.size(), maxKernelOps);
         ++next) {
      Operation *op = needed[next];
      if (isAnchor(op)) {
        if (!isa<PutOp, MatmulOp, BatchMatmulOp>(op) &&
            feeding.contains(end->getResult(0)) &&
            isAsLarge(isa<ReduceOp>(op) ? op->getOperand(0) : op->getResult(0)))
          stored.insert(end);
        continue;
      }
      if (estimateInstructions(op) > 1 &&
          shapes.countElements(op->getResult(0)).max() < elements.max())
        ++tables[op];
      for (Value operand : op->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          needed.insert(producer);
    }
  }
  for (auto [table, uses] : tables)
    if (uses > maxRepeatedTables) {
      stored.insert(table);
      hoist(table->getResult(0));
    }
  return stored;
}

namespace {
/// Where a value comes from.
struct Origin {
  unsigned products = 0; ///< On the longest path from an argument.
  /// Of the tensors that it would be computed from, the two largest.
  SmallVector<Value, 2> sources;
  Size reduced = 0; ///< The elements of the last reduction whose total it uses.
};
} // namespace

/// In h = r + norm(y), each later layer would compute h from r and y, and the
/// next residual from three tensors, and so on. So a sum like that is stored if
/// it is needed past a product. It then merges into the kernel of its norm.
static void addResiduals(Block &block, const Shapes &shapes,
                         DenseSet<Operation *> &stored) {
  auto count = [&](Value value) { return shapes.countElements(value).max(); };
  DenseMap<Value, Origin> origins;
  for (BlockArgument argument : block.getArguments())
    origins[argument].sources = {argument};
  for (Operation &op : block.without_terminator()) {
    Origin own;
    for (Value operand : op.getOperands()) {
      const Origin &origin = origins[operand];
      own.products = std::max(own.products, origin.products);
      if (origin.reduced != 0)
        own.reduced = origin.reduced;
      for (Value source : origin.sources)
        if (!llvm::is_contained(own.sources, source))
          own.sources.push_back(source);
    }
    std::ranges::sort(own.sources, std::greater(), count);
    own.sources.truncate(std::min<size_t>(own.sources.size(), 2));

    for (Value operand : op.getOperands()) {
      const Origin &origin = origins[operand];
      if (!isElementwise(&op) || origin.products == own.products ||
          origin.reduced != shapes.countElements(operand) ||
          origin.sources.size() < 2 ||
          count(origin.sources.back()) < count(operand))
        continue;
      Operation *sum = operand.getDefiningOp();
      while (isView(sum) || isa<arith::ExtFOp, UnpackOp>(sum))
        sum = sum->getOperand(0).getDefiningOp();
      stored.insert(sum);
    }

    Value result = op.getResult(0);
    if (isAnchor(&op) || stored.contains(&op))
      own = {own.products + isa<ContractionOpInterface>(op),
             {result},
             isa<ReduceOp>(op) ? shapes.countElements(op.getOperand(0)) : 0};
    origins[result] = std::move(own);
  }
}

/// How narrow its factors are decides a product's instruction, and so its
/// order. A batch-invariant one must see that at any size, so a cut that would
/// hide it moves back to the narrow value.
static void keepFactorsNarrow(Block &block, Cuts &cuts) {
  for (Operation *product : block.getOps<ContractionOpInterface>()) {
    if (!isBatchInvariant(product) || !getAccumulatorType(product).isF32())
      continue;
    for (Value factor : product->getOperands()) {
      auto [narrow, ops] = findWidening(factor);
      cuts.unstored.insert_range(ops);
      Operation *source = findArithmetic(narrow);
      bool canStore = getElementTypeOrSelf(narrow).getIntOrFloatBitWidth() >= 8;
      for (DenseSet<Operation *> *set : {&cuts.stored, &cuts.closing})
        for (Operation *op : ops)
          if (set->erase(op) && source && canStore)
            set->insert(source);
    }
  }
}

Cuts tenon::findCuts(Block &block, const Shapes &shapes) {
  DenseSet<Operation *> stored = findJoinedEpilogues(block, shapes);
  stored.insert_range(findOverusedOps(block));
  DenseSet<Operation *> closing = findStoredFactors(block, shapes);
  stored.insert_range(findCostlyOps(block, shapes, closing));
  stored.insert_range(
      llvm::make_filter_range(llvm::make_pointer_range(block), isStored));
  addResiduals(block, shapes, stored);
  closing.insert_range(findClosingOps(block));
  stored.insert_range(closing);
  Cuts cuts = {std::move(stored), std::move(closing)};
  keepFactorsNarrow(block, cuts);
  return cuts;
}
