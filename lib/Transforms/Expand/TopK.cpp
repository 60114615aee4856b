//===- TopK.cpp - top_k as a chain of maxima ------------------------------===//
//
// Each element gets a *key*: an integer that orders as the op does, and that no
// other element of its row has. Round r then finds the largest key below that
// of round r - 1. The rounds are chained reductions like those of a softmax, so
// they join its kernel, and a row stays in registers for all of them.
//
//   | rank of the value | index, counted from the end | sign bit |
//
// A key holds its value and its index, so no result is read from memory. The
// sign is there for -0, which ranks as 0 does. A key of over 64 bits is two
// words, and takes a maximum for each.
//
//===----------------------------------------------------------------------===//

#include "Expand.h"

#include "../Rewriting.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using enum CmpIPredicate;

/// The highest word first.
using Key = SmallVector<Value, 2>;

namespace {
class Ranking : TensorBuilder {
public:
  template <typename Op>
  explicit Ranking(Op op)
      : TensorBuilder(op), input(op.getInput()), axis(op.getAxis()),
        isMax(op.getKind() == ReductionKind::Max), shape(getShape(input)),
        chosen(getShape(op)), indexBits(llvm::Log2_64_Ceil(shape[axis].max())) {
    Type element = getElementTypeOrSelf(input);
    compared = isMinifloat(element)   ? getF32Type()
               : element.isInteger(1) ? getI8Type()
                                      : element;
    bits = compared.getIntOrFloatBitWidth();
    word = getIntegerType(bits + indexBits < 32 ? 32 : 64);
  }

  Value getValues();
  Value getIndices();

private:
  bool isOneWord() const { return bits + indexBits < 64; }
  int64_t getLastIndex() const { return (int64_t{1} << indexBits) - 1; }
  Value repeat(Value total, const Shape &to) {
    auto all = llvm::to_vector(llvm::seq(std::ssize(to)));
    return broadcast(total, dropAxes(all, axis), to);
  }

  Key encode();
  Key findLargest(const Key &keys, Value isLeft);
  Value isBelow(const Key &keys, const Key &bound);
  /// The ranks of the chosen elements, and the rest of their keys.
  std::pair<Value, Value> choose();

  Value input;
  int64_t axis;
  bool isMax;
  Shape shape, chosen;
  unsigned indexBits, bits;
  Type compared, word;
};
} // namespace

Key Ranking::encode() {
  Value x = convert(input, compared), rank, sign;
  if (compared.isInteger()) {
    rank = convert(x, word);
    rank = isMax ? rank : apply<XOrIOp>(rank, -1);
    sign = like(rank, 0);
  } else {
    // Floats order as their magnitudes with a sign, and NaN goes first.
    int64_t top = llvm::maxIntN(bits);
    Value raw = convert(
        BitcastOp::create(*this, getTypeFor(shape, getIntegerType(bits)), x),
        word);
    Value magnitude = apply<AndIOp>(raw, top);
    Value negated = apply<SubIOp>(like(raw, 0), magnitude);
    rank = select(compare(isMax ? sge : slt, raw, 0), magnitude, negated);
    rank = select(CmpFOp::create(*this, CmpFPredicate::ORD, x, x), rank, top);
    sign = convert(compare(slt, raw, 0), word);
  }
  Value fromEnd = apply<XOrIOp>(iota(shape, axis, word), getLastIndex());
  Value rest = apply<OrIOp>(apply<ShLIOp>(fromEnd, 1), sign);
  if (!isOneWord())
    return {rank, rest};
  return {apply<OrIOp>(apply<ShLIOp>(rank, indexBits + 1), rest)};
}

/// Among the elements where `isLeft` is true, or null.
Key Ranking::findLargest(const Key &keys, Value isLeft) {
  int64_t least = llvm::minIntN(word.getIntOrFloatBitWidth());
  Key largest;
  for (Value own : keys) {
    if (!largest.empty()) {
      Value ties = compare(eq, keys.front(), repeat(largest.front(), shape));
      isLeft = isLeft ? apply<AndIOp>(isLeft, ties) : ties;
    }
    largest.push_back(reduce(ReductionKind::Max,
                             isLeft ? select(isLeft, own, least) : own, axis));
  }
  return largest;
}

Value Ranking::isBelow(const Key &keys, const Key &bound) {
  Value high = repeat(bound.front(), shape);
  Value isLess = compare(slt, keys.front(), high);
  if (isOneWord())
    return isLess;
  Value isLater = compare(slt, keys.back(), repeat(bound.back(), shape));
  return select(compare(eq, keys.front(), high), isLater, isLess);
}

std::pair<Value, Value> Ranking::choose() {
  Key keys = encode(), last, all(keys.size());
  Value place = iota(chosen, axis, word);
  for (int64_t round : llvm::seq(chosen[axis].max())) {
    last = findLargest(keys, round == 0 ? Value() : isBelow(keys, last));
    for (auto [words, total] : llvm::zip_equal(all, last)) {
      Value own = repeat(total, chosen);
      words = round == 0 ? own : select(compare(eq, place, round), own, words);
    }
  }
  return {isOneWord() ? apply<ShRSIOp>(all[0], indexBits + 1) : all[0],
          all.back()};
}

Value Ranking::getValues() {
  auto [rank, rest] = choose();
  Value x;
  if (compared.isInteger()) {
    x = isMax ? rank : apply<XOrIOp>(rank, -1);
  } else {
    Value magnitude = apply<MaxSIOp>(rank, apply<SubIOp>(like(rank, 0), rank));
    Value raw = apply<OrIOp>(magnitude, apply<ShLIOp>(rest, bits - 1));
    x = BitcastOp::create(*this, getTypeFor(chosen, compared),
                          convert(raw, getIntegerType(bits)));
  }
  return convert(x, getElementTypeOrSelf(input));
}

Value Ranking::getIndices() {
  Value fromEnd =
      apply<AndIOp>(apply<ShRUIOp>(choose().second, 1), getLastIndex());
  return convert(apply<XOrIOp>(fromEnd, getLastIndex()), getI64Type());
}

/// The sum or maximum of `op`, term by term.
static Value unroll(ReduceOp op, int64_t axis, int64_t count) {
  TensorBuilder b(op);
  Value terms = b.convert(op.getInput(), getAccumulatorType(op)), total;
  for (int64_t nth : llvm::seq(count)) {
    Value term =
        dropUnitAxis(b, b.getLoc(), b.slice(terms, axis, nth, 1), axis);
    if (op.getKind() == ReductionKind::Add)
      total = b.apply<AddFOp>(
          term, total ? total : createZerosLike(b, b.getLoc(), term));
    else
      total = total ? b.apply<MaximumFOp>(total, term) : term;
  }
  return b.convert(total, op.getType().getElementType());
}

/// A router goes on to normalise its few values. As reductions, those sums
/// would have an axis of their own, and so another kernel.
static void unrollReductionsOf(TopKOp op) {
  constexpr int64_t longest = 16;
  int64_t axis = op.getAxis(), count = op.getType().getDimSize(axis);
  llvm::SetVector<Operation *> users(op->user_begin(), op->user_end());
  for (size_t next = 0; next < users.size() && count <= longest; ++next) {
    if (isElementwise(users[next]))
      users.insert_range(users[next]->getUsers());
    if (auto reduce = dyn_cast<ReduceOp>(users[next]);
        reduce && reduce.getAxes() == ArrayRef(axis) &&
        isa<FloatType>(reduce.getType().getElementType()) &&
        llvm::is_contained({ReductionKind::Add, ReductionKind::Max},
                           reduce.getKind()))
      reduce.replaceAllUsesWith(unroll(reduce, axis, count));
  }
}

void tenon::expandTopK(Block &block) {
  for (Operation &op : block) {
    if (op.use_empty())
      continue;
    if (auto values = dyn_cast<TopKOp>(op)) {
      unrollReductionsOf(values);
      values.replaceAllUsesWith(Ranking(values).getValues());
    } else if (auto indices = dyn_cast<ArgTopKOp>(op)) {
      indices.replaceAllUsesWith(Ranking(indices).getIndices());
    }
  }
}
