//===- Combiners.cpp - How a body accumulates into an output --------------===//
//
// Each front end spells an argmax in its own way, so a contest is known by what
// it does. Its conditions only compare, and therefore a few sample values show
// all that they can do.
//
//===----------------------------------------------------------------------===//

#include "Combiners.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using Operand = StructuredOp::Operand;
using enum ReductionKind;

/// On i1, where arith reads true as -1, every combiner is a logical one.
static ReductionKind onElements(ReductionKind kind, Type type) {
  if (!type.isInteger(1))
    return kind;
  if (llvm::is_contained({Add, Xor}, kind))
    return Xor;
  return llvm::is_contained({Min, UMax, Or}, kind) ? Or : And;
}

static std::optional<ReductionKind> findKind(Operation *op) {
  return TypeSwitch<Operation *, std::optional<ReductionKind>>(op)
      .Case<AddFOp, AddIOp>([](auto) { return Add; })
      .Case<MulFOp, MulIOp>([](auto) { return Mul; })
      .Case<MaximumFOp, MaxNumFOp, MaxSIOp>([](auto) { return Max; })
      .Case<MinimumFOp, MinNumFOp, MinSIOp>([](auto) { return Min; })
      .Case([](MaxUIOp) { return UMax; })
      .Case([](MinUIOp) { return UMin; })
      .Case([](AndIOp) { return And; })
      .Case([](OrIOp) { return Or; })
      .Case([](XOrIOp) { return Xor; })
      .Default(std::nullopt);
}

std::optional<Accumulation>
tenon::matchAccumulation(const LoopNest &nest, Value yielded, Value partial) {
  Operation *op = nest.match(yielded);
  std::optional<ReductionKind> kind = op ? findKind(op) : std::nullopt;
  if (!kind || !llvm::is_contained(op->getOperands(), partial))
    return std::nullopt;
  return Accumulation{op, onElements(*kind, partial.getType()),
                      op->getOperand(op->getOperand(0) == partial ? 1 : 0)};
}

//===----------------------------------------------------------------------===//
// Contests
//===----------------------------------------------------------------------===//

namespace {
/// Sample values. The best term's index is 1.
struct Round {
  double term, best, index;
};

/// A `select` between an output's element and a challenger.
struct Choice {
  SelectOp select;
  Value challenger;
};
} // namespace

static Value getYielded(const LoopNest &nest, const Operand &output) {
  return nest.source.body->back().getOperand(&output -
                                             nest.source.outputs.begin());
}

static std::optional<Choice> matchChoice(const LoopNest &nest,
                                         const Operand &output) {
  auto select = nest.match<SelectOp>(getYielded(nest, output));
  if (select && select.getFalseValue() == output.element)
    return Choice{select, select.getTrueValue()};
  if (select && select.getTrueValue() == output.element)
    return Choice{select, select.getFalseValue()};
  return std::nullopt;
}

static bool compare(Operation *op, double lhs, double rhs) {
  if (auto floats = dyn_cast<CmpFOp>(op))
    return applyCmpPredicate(floats.getPredicate(), APFloat(lhs), APFloat(rhs));
  auto toBits = [](double sample) {
    return APInt(8, static_cast<int64_t>(sample), /*isSigned=*/true);
  };
  return applyCmpPredicate(cast<CmpIOp>(op).getPredicate(), toBits(lhs),
                           toBits(rhs));
}

/// Whether `choice` takes its challenger in `round`, if that decides it.
static std::optional<bool> takes(Choice choice, const Contest &contest,
                                 Round round) {
  using Samples = llvm::SmallDenseMap<Value, double>;
  Samples terms = {{contest.term, round.term},
                   {contest.best->element, round.best}},
          indices;
  if (contest.position)
    indices = {{contest.index, round.index}, {contest.position->element, 1}};

  DenseMap<Value, bool> truths;
  auto find = [&](Value value) -> std::optional<bool> {
    if (APInt bit; value.getType().isInteger(1) &&
                   matchPattern(value, m_ConstantInt(&bit)))
      return bit.isOne();
    return truths.contains(value) ? std::optional(truths[value]) : std::nullopt;
  };
  for (Operation &op : choice.select->getBlock()->without_terminator()) {
    if (op.getNumOperands() == 0 || op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0), lhs = op.getOperand(0),
          rhs = op.getOperands().back();
    std::optional<bool> left = find(lhs), right = find(rhs);
    if (isa<CmpFOp, CmpIOp>(op)) {
      for (Samples *samples : {&terms, &indices})
        if (samples->contains(lhs) && samples->contains(rhs))
          truths[result] = compare(&op, samples->at(lhs), samples->at(rhs));
    } else if (isa<math::IsNaNOp>(op) && terms.contains(lhs)) {
      truths[result] = std::isnan(terms[lhs]);
    } else if (left && right && isa<AndIOp, OrIOp, XOrIOp>(op)) {
      truths[result] = isa<AndIOp>(op)  ? *left && *right
                       : isa<OrIOp>(op) ? *left || *right
                                        : *left != *right;
    } else if (left && isa<SelectOp>(op)) {
      if (std::optional<bool> chosen = *left ? find(op.getOperand(1)) : right)
        truths[result] = *chosen;
    }
  }
  std::optional<bool> holds = find(choice.select.getCondition());
  if (!holds)
    return std::nullopt;
  return *holds == (choice.select.getTrueValue() == choice.challenger);
}

/// What the best term, or else the position, must do; none if either will do.
static std::optional<bool> shouldTake(const Contest &contest, bool isBest,
                                      Round round) {
  using enum Contest::NaN;
  auto [term, best, index] = round;
  if (term == best || (std::isnan(term) && std::isnan(best))) {
    // Only an initial value can have a later index than the term.
    bool isFree = isBest || (index < 1 && contest.nan == Wins);
    return isFree ? std::nullopt : std::optional(false);
  }
  if (std::isnan(term))
    return contest.nan == Wins || (contest.nan == Stops && isBest);
  if (std::isnan(best))
    return false;
  bool isUnsigned = contest.kind == UMax || contest.kind == UMin;
  bool isGreater = (term > best) != (isUnsigned && (term < 0) != (best < 0));
  return isGreater == (contest.kind == Max || contest.kind == UMax);
}

static bool obeys(Choice choice, const Contest &contest, bool isBest) {
  double other = isa<FloatType>(contest.term.getType()) ? NAN : -1;
  for (double term : {0.0, 1.0, other})
    for (double best : {0.0, 1.0, other})
      for (double index : {0, 2}) {
        Round round = {term, best, index};
        std::optional<bool> taken = takes(choice, contest, round);
        if (!taken ||
            shouldTake(contest, isBest, round).value_or(*taken) != *taken)
          return false;
      }
  return true;
}

static std::optional<Contest> matchOutputs(const LoopNest &nest,
                                           const Operand &best,
                                           const Operand *position) {
  using enum Contest::NaN;
  std::optional<Accumulation> step =
      matchAccumulation(nest, getYielded(nest, best), best.element);
  std::optional<Choice> ofBest = matchChoice(nest, best), ofPosition;
  if (position)
    ofPosition = matchChoice(nest, *position);
  if (step ? isa<MaxNumFOp, MinNumFOp>(step->combiner) : !ofBest)
    return std::nullopt;
  if (position && (!ofPosition || position->map != best.map))
    return std::nullopt;

  Type type = best.element.getType();
  Contest contest = {.best = &best,
                     .position = position,
                     .term = step ? step->term : ofBest->challenger,
                     .index = position ? ofPosition->challenger : Value()};
  for (ReductionKind kind : {Max, Min, UMax, UMin})
    for (Contest::NaN nan : {Wins, Loses, Stops}) {
      contest.kind = kind;
      contest.nan = nan;
      if (step ? step->kind != onElements(kind, type) || nan == Loses
               : !obeys(*ofBest, contest, /*isBest=*/true))
        continue;
      if (position && !obeys(*ofPosition, contest, /*isBest=*/false))
        continue;
      contest.kind = onElements(kind, type);
      if (!isa<FloatType>(type))
        contest.nan = Wins;
      return contest;
    }
  return std::nullopt;
}

std::optional<Contest> tenon::matchContest(const LoopNest &nest,
                                           const Operand &output) {
  std::optional<Contest> contest = matchOutputs(nest, output, nullptr);
  for (const Operand &other : nest.source.outputs) {
    if (!contest && &other != &output)
      contest = matchOutputs(nest, other, &output);
    if (!contest && &other != &output)
      contest = matchOutputs(nest, output, &other);
  }
  return contest;
}
