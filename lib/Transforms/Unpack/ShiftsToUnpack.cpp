//===- ShiftsToUnpack.cpp - Shifts and masks as views of fields -----------===//
//
// Formats are decoded with shifts and masks of one word, which is either
// broadcast along a short axis, or used once for each piece of a concatenation.
// Both have *slots*: the indices of that axis, or the pieces. Each slot's bits
// are traced to the word's. If all are whole fields, in an order that views can
// give, the slots are an `unpack`. How the ops spelt it does not matter.
//
//===----------------------------------------------------------------------===//

#include "../Rewriting.h"
#include "Bits.h"
#include "Extensions.h"
#include "Indices.h"
#include "Selection.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
#define GEN_PASS_DEF_SHIFTSTOUNPACKPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;
using namespace tenon::unpack;

namespace {

/// The fields that some slots take from one word.
struct Slots {
  /// None unless `getBits` gives each slot a field of one kind.
  static std::optional<Slots>
  find(int64_t count, function_ref<std::optional<Bits>(int64_t)> getBits);

  /// A tensor like `words`, with a last axis for the slots.
  Value create(ImplicitLocOpBuilder &b, Value words, Type element) const {
    Value fields = UnpackOp::create(b, words, b.getIntegerType(kind.width));
    fields = order.apply(b, fields, getTensorType(words).getRank());
    return extend(b, fields, element, kind.isSigned);
  }

  void note(Operation *op, StringRef origin, Value words) const {
    noteRewrite(op, rewriteName,
                llvm::formatv("{0} of {1} -> unpack to i{2}", origin,
                              getElementTypeOrSelf(words), kind.width));
  }

  Field kind;
  Selection order;
};

} // namespace

std::optional<Slots>
Slots::find(int64_t count, function_ref<std::optional<Bits>(int64_t)> getBits) {
  SmallVector<int64_t> numbers;
  std::optional<Field> kind;
  for (int64_t slot : llvm::seq(count)) {
    std::optional<Bits> bits = getBits(slot);
    std::optional<Field> field = bits ? bits->getField() : std::nullopt;
    if (!field || (kind && (kind->width != field->width ||
                            kind->isSigned != field->isSigned)))
      return std::nullopt;
    numbers.push_back(field->number);
    kind = field;
  }
  std::optional<Selection> order = Selection::find(numbers);
  if (!kind || !order)
    return std::nullopt;
  return Slots{*kind, *order};
}

//===----------------------------------------------------------------------===//
// A word that is broadcast
//===----------------------------------------------------------------------===//

/// What `op` makes of `words`, but for its new axis `axis` of static size.
static Value broadcastWithout(ImplicitLocOpBuilder &b, BroadcastOp op,
                              Value words, int64_t axis) {
  auto axes = llvm::map_to_vector(
      op.getAxes(), [&](int64_t kept) { return kept - (kept > axis); });
  return broadcast(b, words, axes, dropAxes(op.getType().getShape(), axis),
                   op.getSizes());
}

/// (broadcast(w) >> [0, 4, ..., 28]) & 15  ->  extui(unpack(w))
static LogicalResult unpackBroadcast(Chain chain, PatternRewriter &rewriter) {
  Operation *root = chain.result.getDefiningOp();
  auto **varying = llvm::find_if_not(chain.steps, isUniform);
  if (varying == chain.steps.end())
    return failure();
  auto **view = std::find_if(varying, chain.steps.end(), isView);
  auto spread =
      view == chain.steps.end() ? nullptr : dyn_cast<BroadcastOp>(*view);
  if (!spread)
    return rewriter.notifyMatchFailure(root, "shifts no broadcast word");
  size_t above = view - chain.steps.begin();
  chain.keepWithExtensions(above + 1);
  ArrayRef<Operation *> steps = chain.steps;

  for (auto [index, size] : llvm::enumerate(spread.getType().getShape())) {
    auto axis = static_cast<int64_t>(index);
    if (llvm::is_contained(spread.getAxes(), axis) || size < 2 ||
        size > maxFields)
      continue;
    std::optional<Slots> slots = Slots::find(size, [&](int64_t slot) {
      Bits bits(chain.source);
      bool isKnown = bits.apply(steps, along(spread, axis, slot));
      return isKnown ? std::optional(bits) : std::nullopt;
    });
    if (!slots)
      continue;
    slots->note(root, "shifts", chain.source);
    ImplicitLocOpBuilder b(root->getLoc(), rewriter);
    Value words = repeatViews(b, steps.drop_front(above + 1), chain.source);
    Value fields = slots->create(b, broadcastWithout(b, spread, words, axis),
                                 getElementTypeOrSelf(chain.result));
    fields = castTo(b, b.getLoc(), moveLastAxis(b, fields, axis),
                    spread.getType().clone(getElementTypeOrSelf(fields)));
    rewriter.replaceOp(root, repeatViews(b, steps.take_front(above), fields));
    return success();
  }
  return rewriter.notifyMatchFailure(root, "takes no whole fields");
}

//===----------------------------------------------------------------------===//
// Fields that are joined
//===----------------------------------------------------------------------===//

namespace {

/// Pieces of one shape that fill a tensor along `axis`: one after another, as
/// a concatenation does, or element by element.
struct Join {
  static std::optional<Join> find(Value tensor);

  /// Of a tensor with the pieces along its last axis.
  Value create(ImplicitLocOpBuilder &b, Value stacked) const {
    return mergeAxes(b, moveLastAxis(b, stacked, axis + isInterleaved), axis,
                     2);
  }

  SmallVector<Value> pieces;
  int64_t axis;
  bool isInterleaved;
};

/// An op that each piece has, on a value of its own and others that all share.
struct Layer {
  Operation *op;
  unsigned operand;
};

} // namespace

static std::optional<Size> findIndex(OpFoldResult index) {
  return findIndex(index, KnownShapes());
}

/// The one axis along which `op` does not replace all of its destination.
static std::optional<int64_t> findCutAxis(tensor::InsertSliceOp op) {
  SmallVector<int64_t> cut;
  for (int64_t axis : llvm::seq(op.getType().getRank()))
    if (!haveSameSize({op.getSource(), axis}, {op.getDest(), axis}) ||
        op.getStaticStrides()[axis] != 1)
      cut.push_back(axis);
  return cut.size() == 1 ? std::optional(cut.front()) : std::nullopt;
}

std::optional<Join> Join::find(Value tensor) {
  auto op = tensor.getDefiningOp<tensor::InsertSliceOp>();
  std::optional<int64_t> axis = op ? findCutAxis(op) : std::nullopt;
  if (!axis)
    return std::nullopt;
  std::optional<Size> whole = findSize({tensor, *axis});
  std::optional<Size> size = findSize({op.getSource(), *axis});
  std::optional<Size> ratio =
      whole && size && *size != 0 ? whole->divide(*size) : std::nullopt;
  if (!ratio || !ratio->isConstant() || ratio->max() > maxFields)
    return std::nullopt;

  int64_t count = ratio->max(), stride = op.getStaticStrides()[*axis];
  Join join{SmallVector<Value>(count), *axis, stride == count};
  if (count < 2 || (stride != 1 && stride != count))
    return std::nullopt;
  for (int64_t left = count; left > 0; --left) {
    if (!op || findCutAxis(op) != axis ||
        op.getStaticStrides()[*axis] != stride ||
        findSize({op.getSource(), *axis}) != size)
      return std::nullopt;
    std::optional<Size> offset = findIndex(op.getMixedOffsets()[*axis]);
    auto slots = llvm::seq(count);
    auto slot = llvm::find_if(slots, [&](int64_t slot) {
      return offset == (join.isInterleaved ? Size(1) : *size) * slot;
    });
    if (slot == slots.end() || join.pieces[*slot])
      return std::nullopt;
    join.pieces[*slot] = op.getSource();
    op = op.getDest().getDefiningOp<tensor::InsertSliceOp>();
  }
  return join;
}

/// Whether two operands are one value, or equal constants or sizes.
static bool areEqual(Value a, Value b) {
  if (a == b || a.getType() != b.getType())
    return a == b;
  if (a.getType().isIndex())
    return findIndex(a) && findIndex(a) == findIndex(b);
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return isa_and_present<arith::ConstantOp, tensor::SplatOp>(first) && second &&
         first->getName() == second->getName() &&
         first->getAttrDictionary() == second->getAttrDictionary() &&
         llvm::equal(first->getOperands(), second->getOperands(), areEqual);
}

/// Whether two ops do the same, whatever their operand `skipped` is.
static bool areAlike(Operation *a, Operation *b, unsigned skipped) {
  auto getShape = [](Operation *op) {
    return getTensorType(op->getResult(0)).getShape();
  };
  return a && b && a->getName() == b->getName() &&
         a->getAttrDictionary() == b->getAttrDictionary() &&
         getShape(a) == getShape(b) &&
         a->getNumOperands() == b->getNumOperands() &&
         llvm::all_of(llvm::seq(a->getNumOperands()), [&](unsigned operand) {
           return operand == skipped ||
                  areEqual(a->getOperand(operand), b->getOperand(operand));
         });
}

/// The last op of each piece, if all are one view, arithmetic or look-up.
static std::optional<Layer> findLayer(ArrayRef<Value> pieces) {
  Operation *op = pieces.front().getDefiningOp();
  auto lookUp = dyn_cast_if_present<GatherOp>(op);
  if (!op || llvm::all_equal(pieces) ||
      !(lookUp ? lookUp.getInput().getType().getRank() == 1
               : isView(op) || isElementwise(op)))
    return std::nullopt;
  for (OpOperand &use : op->getOpOperands()) {
    unsigned operand = use.getOperandNumber();
    auto hasLayer = [&](Value piece) {
      Operation *other = piece.getDefiningOp();
      return areAlike(op, other, operand) &&
             piece.getType() == pieces.front().getType() &&
             other->getOperand(operand).getType() == use.get().getType();
    };
    if (isa<TensorType>(use.get().getType()) && (!lookUp || operand == 1) &&
        llvm::all_of(pieces, hasLayer))
      return Layer{op, operand};
  }
  return std::nullopt;
}

/// The chains by which `pieces` come from the same view of one word.
static SmallVector<Chain> findChains(ArrayRef<Value> pieces) {
  auto chains = llvm::to_vector_of<Chain>(pieces);
  auto isShared = [&](Operation *step) {
    return llvm::all_of(chains, [&](const Chain &chain) {
      return llvm::is_contained(chain.steps, step);
    });
  };
  auto own = llvm::map_to_vector(chains, [&](const Chain &chain) {
    return llvm::find_if(chain.steps, isShared) - chain.steps.begin();
  });
  for (auto [chain, count] : llvm::zip_equal(chains, own))
    chain.keepWithExtensions(count);

  auto getViews = [](const Chain &chain) {
    return llvm::filter_to_vector(chain.steps, isView);
  };
  auto areSameViews = [](Operation *a, Operation *b) {
    return areAlike(a, b, 0);
  };
  for (const Chain &chain : chains)
    if (chain.source != chains.front().source ||
        !llvm::equal(getViews(chain), getViews(chains.front()), areSameViews))
      return {};
  return chains;
}

/// Applies `layers`, the last first, to all the pieces at once. The pieces lie
/// along the last axis of `stacked`, and have had their views.
static Value applyLayers(ImplicitLocOpBuilder &b, ArrayRef<Layer> layers,
                         Value stacked) {
  auto ops = llvm::map_to_vector(layers, [](Layer layer) { return layer.op; });
  ArrayRef<int64_t> shape = getTensorType(stacked).getShape();
  auto axes = llvm::to_vector(llvm::seq(std::ssize(shape) - 1));
  for (size_t depth : llvm::reverse(llvm::seq(layers.size()))) {
    auto [op, own] = layers[depth];
    if (isView(op))
      continue;
    SmallVector<Value> operands(op->getOperands());
    for (auto [index, operand] : llvm::enumerate(operands))
      if (index == own)
        operand = stacked;
      else if (isElementwise(op) && isa<TensorType>(operand.getType()))
        operand = broadcast(
            b, repeatViews(b, ArrayRef(ops).take_front(depth), operand), axes,
            shape);
    Operation *joint = b.clone(*op);
    joint->setOperands(operands);
    stacked = joint->getResult(0);
    stacked.setType(getTensorType(stacked).clone(shape));
  }
  return stacked;
}

/// concat(f(w & 15), f(w >> 4))  ->  views of f(extui(unpack(w)))
/// concat(w, w >> 4) & 15        ->  the same without f
static LogicalResult unpackJoin(const Chain &after, PatternRewriter &rewriter) {
  constexpr size_t maxLayers = 16;
  Operation *root = after.result.getDefiningOp();
  std::optional<Join> join = Join::find(after.source);
  if (!join)
    return failure();

  SmallVector<Value> pieces = join->pieces;
  SmallVector<Layer> layers;
  SmallVector<Chain> chains;
  std::optional<Slots> slots;
  while (true) {
    if (getElementTypeOrSelf(pieces.front()).isInteger())
      chains = findChains(pieces);
    if (!chains.empty())
      slots = Slots::find(std::ssize(chains), [&](int64_t slot) {
        Bits bits(chains[slot].source);
        bool isKnown =
            bits.apply(chains[slot].steps) && bits.apply(after.steps);
        return isKnown ? std::optional(bits) : std::nullopt;
      });
    if (slots)
      break;
    std::optional<Layer> layer = findLayer(pieces);
    if (!layer || !after.steps.empty() || layers.size() == maxLayers)
      return rewriter.notifyMatchFailure(root, "joins no fields of one word");
    layers.push_back(*layer);
    chains.clear();
    for (Value &piece : pieces)
      piece = piece.getDefiningOp()->getOperand(layer->operand);
  }
  const Chain &first = chains.front();
  slots->note(root, "joined fields", first.source);

  ImplicitLocOpBuilder b(root->getLoc(), rewriter);
  auto steps =
      llvm::map_to_vector(layers, [](Layer layer) { return layer.op; });
  llvm::append_range(steps, first.steps);
  Value stacked = slots->create(
      b, repeatViews(b, steps, first.source),
      getElementTypeOrSelf(layers.empty() ? after.result : first.result));
  Value joined = join->create(b, applyLayers(b, layers, stacked));
  joined =
      castTo(b, b.getLoc(), joined,
             getTensorType(after.source).clone(getElementTypeOrSelf(joined)));
  rewriter.replaceOp(root, repeatViews(b, after.steps, joined));
  return success();
}

namespace {

struct FindFields : RewritePattern {
  explicit FindFields(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa<tensor::InsertSliceOp>(op) && !movesBits(op))
      return failure();
    Chain chain(op->getResult(0));
    if (succeeded(unpackBroadcast(chain, rewriter)))
      return success();
    return unpackJoin(chain, rewriter);
  }
};

struct ShiftsToUnpackPass
    : tenon::impl::ShiftsToUnpackPassBase<ShiftsToUnpackPass> {
  void runOnOperation() override {
    auto populate = [](RewritePatternSet &patterns) {
      patterns.add<FindFields>(patterns.getContext());
    };
    if (failed(applyRewrites(getOperation(), {populate, populateExposeSlots,
                                              populateFoldExtensions})))
      signalPassFailure();
  }
};

} // namespace
