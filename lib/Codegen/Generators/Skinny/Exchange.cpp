//===- Exchange.cpp - Gives each instruction the steps in turn ------------===//

#include "Generators/Skinny/Exchange.h"

#include "Fusion/Decoding.h"
#include "Tile/Layouts.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

constexpr int wordBits = 32, byteBits = 8;

static int getBit(size_t power) { return llvm::countr_zero(power); }

static int countBits(Type type) {
  return static_cast<int>(getElementTypeOrSelf(type).getIntOrFloatBitWidth());
}

Exchange::Exchange(const Product &product, int vector)
    : product(product), vector(vector), span(vector) {
  // The bits of a lane's number that count along the steps.
  SmallVector<int, 2> laneBits;
  const FragmentLayout &layout = product.instruction.lhs;
  for (auto [bit, step] : llvm::enumerate(layout.laneBits))
    if (step.column != 0)
      laneBits.push_back(static_cast<int>(bit));
  if (!product.chunks || laneBits.empty())
    return;

  int count = static_cast<int>(laneBits.size());
  bool takesAnyOrder =
      product.target.hasWarpgroups && product.operandBytes == 2;
  span = vector << count;
  run = takesAnyOrder ? product.instruction.k >> count
                      : layout.laneBits[laneBits.front()].column;
  if (vector <= run)
    return;

  llvm::append_range(positionSteps, llvm::seq(getBit(vector)));
  for (int nth : llvm::seq(count)) {
    int loaded = getBit(vector) + nth;
    int wanted =
        getBit(run) + (takesAnyOrder ? (loaded - getBit(run)) % count : nth);
    laneSteps.push_back(wanted);
    if (wanted == loaded)
      continue;
    int *position = llvm::find(positionSteps, wanted);
    swaps.push_back(
        {laneBits[nth], static_cast<int>(position - positionSteps.begin())});
    positionSteps.erase(position);
    positionSteps.push_back(loaded);
  }
}

//===----------------------------------------------------------------------===//
// Trading
//===----------------------------------------------------------------------===//

static Values takeApart(KernelBuilder &k, Value whole, Type type) {
  int count = countBits(whole.getType()) / countBits(type);
  if (count == 1)
    return {k.bitcast(whole, type)};
  Value parts = k.bitcast(whole, VectorType::get(count, type));
  return llvm::map_to_vector(llvm::seq(count), [&](int nth) -> Value {
    return vector::ExtractOp::create(k, parts, nth);
  });
}

/// The same bits, as scalars of `type`.
static Values regroup(KernelBuilder &k, ValueRange scalars, Type type) {
  size_t count = countBits(type) / countBits(scalars.front().getType());
  Values result;
  if (count <= 1)
    for (Value scalar : scalars)
      result.append(takeApart(k, scalar, type));
  else
    for (; !scalars.empty(); scalars = scalars.drop_front(count))
      result.push_back(k.bitcast(k.toVector(scalars.take_front(count)), type));
  return result;
}

/// The same as integers that each fill a register, or as one narrower.
static Values toRegisters(KernelBuilder &k, ValueRange scalars) {
  int bits =
      static_cast<int>(scalars.size()) * countBits(scalars.front().getType());
  return regroup(k, scalars, k.getIntegerType(std::min(bits, wordBits)));
}

/// Fewer `elements` than the vector has steps each stand for several.
Values Exchange::trade(KernelBuilder &k, ValueRange elements) const {
  Type type = elements.front().getType();
  int grouped = getBit(vector / elements.size());
  Values held = elements;
  for (auto [laneBit, positionBit] : swaps) {
    Values halves[2];
    for (auto [position, element] : llvm::enumerate(held))
      halves[position >> (positionBit - grouped) & 1].push_back(element);
    Values low = toRegisters(k, halves[0]), high = toRegisters(k, halves[1]);
    Value isLow = k.equal(k.thread() / (1 << laneBit) % 2, 0);
    for (auto [first, second] : llvm::zip_equal(low, high)) {
      Value received = k.shuffleXor(k.select(isLow, second, first),
                                    k.constant(1 << laneBit));
      first = k.select(isLow, first, received);
      second = k.select(isLow, received, second);
    }
    held = regroup(k, low, type);
    held.append(regroup(k, high, type));
  }
  return held;
}

static int getRank(ArrayRef<int> steps, int step) {
  return static_cast<int>(
      llvm::count_if(steps, [&](int other) { return other < step; }));
}

void Exchange::sort(MutableArrayRef<Value> elements) const {
  for (auto [position, element] : llvm::enumerate(Values(elements))) {
    size_t sorted = 0;
    for (auto [bit, step] : llvm::enumerate(positionSteps))
      sorted |= (position >> bit & 1) << getRank(positionSteps, step);
    elements[sorted] = element;
  }
}

Int Exchange::place(Int step) const {
  Int placed = step.divide(span).first * span;
  auto move = [&](int from, int to) {
    placed = placed + step.divide(1 << from).first.divide(2).second * (1 << to);
  };
  for (auto [nth, from] : llvm::enumerate(laneSteps))
    move(from, getBit(vector) + static_cast<int>(nth));
  for (int from : positionSteps)
    if (from >= getBit(run))
      move(from, getRank(positionSteps, from));
  return placed;
}

double Exchange::weigh(double bytes) const {
  // A shuffle and three selects move two registers.
  constexpr double perPair = 4, pairBytes = 8;
  return static_cast<double>(swaps.size()) * perPair *
         std::max(vector * bytes / pairBytes, 1.0);
}

//===----------------------------------------------------------------------===//
// Packed words
//===----------------------------------------------------------------------===//

/// Whether `field` stays right if the runs of its word move, each as a whole.
/// The word has `sharers` steps.
static bool followsRuns(const IndexSpace &space, const Node &field, AxisId axis,
                        int sharers, int run, int bits) {
  auto isPlace = [&](const Term &term) {
    if (term.kind != Term::Kind::Digit)
      return false;
    const Digit &digit = space.getDigits()[term.id];
    return digit.kind == Digit::Kind::Remainder && digit.divisor == sharers &&
           digit.dividend == space.getCoordinate(axis);
  };
  ArrayRef<Term> terms = field.access.offset.terms;
  if (field.operands.size() > 1)
    return false;
  if (sharers <= run)
    return llvm::all_of(terms, [&](const Term &term) {
      return isPlace(term) || !space.getAxes({{term}})[axis];
    });
  int fieldBits = countBits(field.value.getType());
  return terms.size() == 1 && isPlace(terms.front()) &&
         terms.front().scale == 1 && sharers * fieldBits == bits &&
         run * fieldBits >= byteBits;
}

/// The factors and the terms of any prelude that need `load`.
static int countReaders(const Fusion &fusion, NodeId load) {
  SmallVector<NodeId> roots = fusion.prelude.getInputs();
  for (const Reduction *reduction : fusion.getReductions())
    roots.append(reduction->inputs);
  return static_cast<int>(llvm::count_if(roots, [&](NodeId root) {
    return llvm::is_contained(fusion.getLoads(root), load);
  }));
}

std::optional<NodeId> Exchange::findPackedLoad(NodeId factor) const {
  const Fusion &fusion = product.fusion;
  if (isIdle() || !hasWholeSpans() || product.steps.size() > 1 ||
      !isDecoded(fusion, factor))
    return std::nullopt;
  AxisId axis = product.steps.back();
  const Access *lead = findLargestLoad(fusion, factor);
  std::optional<NodeId> load;
  int sharers = 0;
  DenseSet<NodeId> traded;
  for (NodeId id : fusion.getNeeded(factor)) {
    const Node &node = fusion.nodes[id];
    bool isRight = true;
    if (&node.access == lead) {
      load = id;
      sharers = getEqualRun(fusion, id, axis, vector);
      isRight = !isLoadedLate(fusion, node) && countReaders(fusion, id) == 1 &&
                !lead->getElementType().isInteger(1);
    } else if (llvm::none_of(node.operands,
                             [&](NodeId x) { return traded.contains(x); })) {
      if (getEqualRun(fusion, id, axis, span) < span)
        return std::nullopt;
      continue;
    } else if (node.operands.front() == load &&
               node.kind == Node::Kind::Field) {
      isRight = followsRuns(fusion.space, node, axis, sharers, run,
                            byteBits * lead->getElementBytes());
    } else {
      // Only fields can tell the runs of a word apart.
      isRight = (sharers <= run || !llvm::is_contained(node.operands, load)) &&
                (node.access.offset.terms.empty() ||
                 (node.kind == Node::Kind::Load &&
                  countTableEntries(fusion, node) != 0));
    }
    if (!isRight)
      return std::nullopt;
    traded.insert(id);
  }
  return load;
}

void Exchange::tradePacked(Evaluator &values, NodeId load,
                           ArrayRef<Point> points) const {
  KernelBuilder &k = values.getBuilder();
  Type type = product.fusion.nodes[load].access.getElementType();
  Type stored = k.getStorageType(type);
  int sharers = getEqualRun(product.fusion, load, product.steps, vector);
  Type ofRun = k.getIntegerType(countBits(stored) / std::max(sharers / run, 1));

  // Rows may have their words in common, so all are read before any changes.
  SmallVector<Values, 0> vectors(points.size() / vector);
  for (size_t nth = 0; nth < points.size(); nth += sharers)
    vectors[nth / vector].push_back(values.at(load, points[nth]));
  DenseMap<ArrayRef<Value>, Values> traded;
  for (auto [nth, words] : llvm::enumerate(vectors)) {
    Values &own = traded[words];
    if (own.empty()) {
      Values bits = llvm::map_to_vector(
          words, [&](Value word) { return k.toStorage(word); });
      bits = toRegisters(k, trade(k, regroup(k, bits, ofRun)));
      for (Value word : regroup(k, bits, stored))
        own.push_back(k.fromStorage(word, type));
    }
    for (int step : llvm::seq(vector))
      values.supply(load, points[nth * vector + step], own[step / sharers]);
  }
}
