//===- Reducer.cpp - The arithmetic of a stage's reductions ---------------===//

#include "Emit/Reducer.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;
using Kind = arith::AtomicRMWKind;

/// Upstream's name for `reduction`, by which it finds the op and identity.
static Kind getArithKind(const Reduction &reduction) {
  Type type = reduction.types.front();
  bool isFloat = isa<FloatType>(type), isBool = type.isInteger(1);
  switch (reduction.kind) {
  case ReductionKind::Add:
    return isFloat ? Kind::addf : Kind::addi;
  case ReductionKind::Mul:
    return isFloat ? Kind::mulf : Kind::muli;
  case ReductionKind::Max:
    return isFloat ? Kind::maximumf : isBool ? Kind::maxu : Kind::maxs;
  case ReductionKind::Min:
    return isFloat ? Kind::minimumf : isBool ? Kind::minu : Kind::mins;
  case ReductionKind::UMax:
    return Kind::maxu;
  case ReductionKind::UMin:
    return Kind::minu;
  case ReductionKind::And:
    return Kind::andi;
  case ReductionKind::Or:
    return Kind::ori;
  case ReductionKind::Xor:
    return Kind::xori;
  }
  llvm_unreachable("unknown kind of reduction");
}

static Value getNeutral(KernelBuilder &k, const Reduction &reduction) {
  return arith::getIdentityValue(getArithKind(reduction), reduction.types[0], k,
                                 k.getLoc());
}

/// A sum or product of floats, other than a contraction.
static bool goesPairwise(const Reduction &reduction) {
  return isArithmetic(reduction.kind) && isa<FloatType>(reduction.types[0]) &&
         !reduction.isContraction();
}

static bool isIdempotent(const Reduction &reduction) {
  return !isArithmetic(reduction.kind) && reduction.kind != ReductionKind::Xor;
}

static Value isNonZero(KernelBuilder &k, Value value) {
  if (isMinifloat(value.getType()))
    value = k.convert(value, k.getF32Type());
  Value zero = k.zero(value.getType());
  if (isa<FloatType>(value.getType()))
    return arith::CmpFOp::create(k, arith::CmpFPredicate::UNE, value, zero);
  return arith::CmpIOp::create(k, arith::CmpIPredicate::ne, value, zero);
}

static Value isEqual(KernelBuilder &k, Value a, Value b) {
  if (isa<FloatType>(a.getType()))
    return arith::CmpFOp::create(k, arith::CmpFPredicate::OEQ, a, b);
  return arith::CmpIOp::create(k, arith::CmpIPredicate::eq, a, b);
}

template <typename T, typename Fold>
static T foldPairwise(SmallVector<T> items, Fold fold) {
  for (size_t gap = 1; gap < items.size(); gap *= 2)
    for (size_t i = 0; i + gap < items.size(); i += 2 * gap)
      items[i] = fold(items[i], items[i + gap]);
  return items.front();
}

/// Whether an arg_reduce strictly prefers `a` to `b`. NaN beats every number.
static Value isBetter(KernelBuilder &k, ReductionKind kind, Value a, Value b) {
  auto [high, low] =
      kind == ReductionKind::Max ? std::pair(a, b) : std::pair(b, a);
  if (!isa<FloatType>(a.getType()))
    return arith::CmpIOp::create(k,
                                 a.getType().isInteger(1)
                                     ? arith::CmpIPredicate::ugt
                                     : arith::CmpIPredicate::sgt,
                                 high, low);
  Value isBeyondOrNaN =
      arith::CmpFOp::create(k, arith::CmpFPredicate::UGT, high, low);
  return k.both(isBeyondOrNaN,
                arith::CmpFOp::create(k, arith::CmpFPredicate::ORD, b, b));
}

Reducer::Reducer(Evaluator &values, const Stage &stage)
    : k(values.getBuilder()), values(values), stage(stage),
      types(stage.getPartialTypes()) {}

template <typename Compute>
Partial Reducer::forEachReduction(Compute compute) {
  Partial joined;
  for (const Reduction &reduction : stage.reductions) {
    auto cut = [&](ArrayRef<Value> partial) {
      return Partial(partial.slice(joined.size(), reduction.types.size()));
    };
    joined.append(compute(reduction, cut));
  }
  return joined;
}

Partial Reducer::getIdentity() {
  return forEachReduction([&](const Reduction &reduction, auto) {
    Partial identity = {getNeutral(k, reduction)};
    if (reduction.position) {
      Type type = reduction.types[1];
      identity.push_back(
          k.integer(type, llvm::maxIntN(type.getIntOrFloatBitWidth())));
    }
    return identity;
  });
}

Value Reducer::multiplyAdd(Value lhs, Value rhs, Value sum) {
  if (isa<FloatType>(sum.getType()))
    return LLVM::FMAOp::create(k, lhs, rhs, sum);
  return arith::AddIOp::create(k, sum, arith::MulIOp::create(k, lhs, rhs));
}

Partial Reducer::addOne(const Reduction &reduction, Partial partial,
                        const Point &point) {
  Values inputs = llvm::map_to_vector(reduction.inputs, [&](NodeId input) {
    Value value = values.at(input, point);
    return isa<AnyOp, AllOp>(reduction.op)
               ? isNonZero(k, value)
               : k.convert(value, reduction.types[0]);
  });
  if (reduction.isContraction())
    return {multiplyAdd(inputs[0], inputs[1], partial[0])};
  return combineOne(reduction, partial, inputs);
}

Partial Reducer::addPairwise(const Reduction &reduction, ArrayRef<Piece> pieces,
                             const Vector &vector) {
  auto join = [&](const Partial &lhs, const Partial &rhs) {
    return combineOne(reduction, lhs, rhs);
  };
  Partials sums;
  for (const auto &[first, isReal] : pieces) {
    Partials lanes;
    for (const Point &point : vector.getLanes(first))
      lanes.push_back({getCandidate(reduction, point)});
    Partial sum = foldPairwise(std::move(lanes), join);
    sums.push_back(isReal ? select(isReal, sum, {getNeutral(k, reduction)})
                          : sum);
  }
  return foldPairwise(std::move(sums), join);
}

Value Reducer::getCandidate(const Reduction &reduction, const Point &point) {
  return k.convert(values.at(reduction.inputs[0], point), reduction.types[0]);
}

/// Positions rise along a vector, so ties need no second comparison.
Partial Reducer::pickBest(const Reduction &reduction, const Point &first,
                          const Vector &vector) {
  Partial best;
  for (int lane : llvm::seq(vector.width)) {
    Point point = vector.getLane(first, lane);
    Value value = getCandidate(reduction, point);
    Int position = values.evaluate(*reduction.position, point);
    Partial next = {value, k.convert(k.emit(position), reduction.types[1])};
    best = lane == 0 ? next
                     : select(isBetter(k, reduction.kind, value, best[0]), next,
                              best);
  }
  return best;
}

/// The least position whose element `matches`. A piece selects among constant
/// offsets, and has the sign bit if none does.
Value Reducer::findFirst(const Reduction &reduction, ArrayRef<Piece> pieces,
                         const Vector &vector,
                         function_ref<Value(Value)> matches) {
  Type type = reduction.types[1];
  Value least;
  for (const Piece &piece : pieces) {
    Int start = values.evaluate(*reduction.position, piece.first);
    Value found = k.integer(type, llvm::minIntN(type.getIntOrFloatBitWidth()));
    for (int lane : llvm::reverse(llvm::seq(vector.width))) {
      Point point = vector.getLane(piece.first, lane);
      Value isMatch = matches(getCandidate(reduction, point));
      Int offset = values.evaluate(*reduction.position, point) - start;
      found = k.select(isMatch, k.convert(k.emit(offset), type), found);
    }
    found = arith::AddIOp::create(k, k.convert(k.emit(start), type), found);
    least = least ? arith::MinUIOp::create(k, least, found) : found;
  }
  return least;
}

/// Finds the extreme first and then its position, so that no comparison waits
/// for the one before.
Partial Reducer::searchBest(const Reduction &reduction, ArrayRef<Piece> pieces,
                            const Vector &vector) {
  Values elements;
  for (const Piece &piece : pieces)
    for (int lane : llvm::seq(vector.width))
      elements.push_back(
          getCandidate(reduction, vector.getLane(piece.first, lane)));
  Value best = foldPairwise(std::move(elements), [&](Value lhs, Value rhs) {
    return arith::getReductionOp(getArithKind(reduction), k, k.getLoc(), lhs,
                                 rhs);
  });
  Value position = findFirst(reduction, pieces, vector, [&](Value element) {
    return isEqual(k, element, best);
  });
  if (!isa<FloatType>(best.getType()))
    return {best, position};

  auto isNaN = [&](Value value) -> Value {
    return arith::CmpFOp::create(k, arith::CmpFPredicate::UNO, value, value);
  };
  Value never = k.zero(k.getI1Type());
  Value hasNaN = LLVM::ExpectOp::create(k, isNaN(best), never);
  Values corrected = k.when(hasNaN, position, [&] {
    return Values{findFirst(reduction, pieces, vector, isNaN)};
  });
  return {best, corrected.front()};
}

bool Reducer::addsPairwise() const {
  return llvm::any_of(stage.reductions, goesPairwise);
}

/// A search holds each element in a register, and has no cheap 64-bit extreme.
bool Reducer::prefersTogether(int64_t elements) const {
  constexpr int maxSearched = 32;
  return elements > 2 && elements <= maxSearched &&
         llvm::any_of(stage.reductions, [](const Reduction &reduction) {
           return reduction.position && getByteSize(reduction.types[0]) <= 4;
         });
}

Partial Reducer::add(const Partial &partial, ArrayRef<Piece> pieces,
                     const Vector &vector) {
  return forEachReduction([&](const Reduction &reduction, auto cut) {
    Partial sum = cut(partial);
    if (reduction.position)
      return combineOne(reduction, sum,
                        pieces.size() > 1
                            ? searchBest(reduction, pieces, vector)
                            : pickBest(reduction, pieces[0].first, vector));
    if (goesPairwise(reduction))
      return combineOne(reduction, sum, addPairwise(reduction, pieces, vector));
    for (const auto &[first, isReal] : pieces) {
      Partial next = sum;
      for (int lane : llvm::seq(vector.width))
        next = addOne(reduction, next, vector.getLane(first, lane));
      sum = isIdempotent(reduction) ? next : select(isReal, next, sum);
    }
    return sum;
  });
}

Partial Reducer::combineOne(const Reduction &reduction, const Partial &lhs,
                            const Partial &rhs) {
  if (!reduction.position)
    return {arith::getReductionOp(getArithKind(reduction), k, k.getLoc(),
                                  lhs[0], rhs[0])};

  // The earlier of equals wins.
  Value wins = isBetter(k, reduction.kind, lhs[0], rhs[0]);
  Value loses = isBetter(k, reduction.kind, rhs[0], lhs[0]);
  Value isEarlier =
      arith::CmpIOp::create(k, arith::CmpIPredicate::slt, lhs[1], rhs[1]);
  Value winsTie = k.select(loses, k.zero(k.getI1Type()), isEarlier);
  return select(arith::OrIOp::create(k, wins, winsTie), lhs, rhs);
}

Partial Reducer::combine(const Partial &lhs, const Partial &rhs) {
  return forEachReduction([&](const Reduction &reduction, auto cut) {
    return combineOne(reduction, cut(lhs), cut(rhs));
  });
}

Partial Reducer::combine(Partials partials) {
  return foldPairwise(std::move(partials),
                      [&](const Partial &lhs, const Partial &rhs) {
                        return combine(lhs, rhs);
                      });
}

Partial Reducer::select(Value condition, const Partial &ifTrue,
                        const Partial &ifFalse) {
  Partial selected;
  for (auto [first, second] : llvm::zip_equal(ifTrue, ifFalse))
    selected.push_back(k.select(condition, first, second));
  return selected;
}

Value Reducer::isDecisive(const Partial &partial) {
  return arith::XOrIOp::create(k, partial.front(), getIdentity().front());
}

Partial Reducer::fromDecisive(Value isDecisive) {
  return {arith::XOrIOp::create(k, isDecisive, getIdentity().front())};
}

void Reducer::finish(const Partial &totals, const Point &point) {
  forEachReduction([&](const Reduction &reduction, auto cut) {
    Partial total = cut(totals);
    Type type = getElementTypeOrSelf(reduction.op->getResult(0));
    // Whether padding has turned -0 into +0 depends on the schedule.
    if (reduction.isOrdered && reduction.isContraction())
      total.back() = arith::AddFOp::create(k, total.back(),
                                           k.zero(total.back().getType()));
    values.setTotal(reduction, point, k.convert(total.back(), type));
    return total;
  });
}

Values Reducer::flatten(ArrayRef<Partial> partials) {
  Values flat;
  for (const Partial &partial : partials)
    llvm::append_range(flat, partial);
  return flat;
}

Partials Reducer::unflatten(ValueRange flat) const {
  Partials partials;
  for (size_t first = 0; first < flat.size(); first += types.size())
    partials.emplace_back(flat.slice(first, types.size()));
  return partials;
}
