//===- Decoding.cpp - Factors that are stored narrow ----------------------===//

#include "Fusion/Decoding.h"

#include "Fusion/Geometry.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

static bool isByte(Type type) {
  return type.isIntOrFloat() && type.getIntOrFloatBitWidth() == 8;
}

SmallVector<Operation *> tenon::findDecodingOps(OpOperand &factor) {
  constexpr size_t longestDecoding = 256;
  // The views of a batch of bytes are more likely those of attention's heads.
  bool countsBytes = !isa<BatchMatmulOp>(factor.getOwner());
  bool decodes = false;
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(factor.get());
  SmallVector<Operation *> ops;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op) {
      decodes |= countsBytes && isByte(getElementTypeOrSelf(reached[next]));
      continue;
    }
    if (isReduction(op) || ops.size() == longestDecoding)
      return {};
    decodes |= isa<UnpackOp>(op);
    ops.push_back(op);
    // What chooses a batch's matrices, such as a router, is no part of them.
    if (auto gather = dyn_cast<GatherOp>(op);
        gather && isa<BatchMatmulOp>(factor.getOwner()) &&
        cast<ShapedType>(gather.getIndices()[0].getType()).getRank() == 1) {
      countsBytes |= gather.getAxes().front() == 0;
      reached.insert(gather.getInput());
      continue;
    }
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        reached.insert(operand);
  }
  return decodes ? ops : SmallVector<Operation *>();
}

static bool needsField(const Fusion &fusion, NodeId factor) {
  return llvm::any_of(fusion.getNeeded(factor), [&](NodeId id) {
    return fusion.nodes[id].kind == Node::Kind::Field;
  });
}

bool tenon::isDecoded(const Fusion &fusion, NodeId factor) {
  auto isNarrow = [](const Node &node) {
    return node.kind == Node::Kind::Field ||
           (node.kind == Node::Kind::Load &&
            node.access.getElementBytes() == 1);
  };
  // Searches ask often, and most kernels have nothing of the kind.
  if (llvm::none_of(fusion.nodes, isNarrow))
    return false;
  const Access *lead = findLargestLoad(fusion, factor);
  return lead && (isByte(lead->getElementType()) || needsField(fusion, factor));
}

bool tenon::hasDecodedProducts(const Fusion &fusion) {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  return !reductions.empty() && !fusion.isChained() &&
         llvm::all_of(reductions, std::mem_fn(&Reduction::isContraction)) &&
         isa<FloatType>(reductions.front()->types.front()) &&
         llvm::any_of(reductions.front()->inputs,
                      [&](NodeId factor) { return isDecoded(fusion, factor); });
}

int tenon::countTableEntries(const Fusion &fusion, const Node &load) {
  constexpr int64_t mostEntries = 32;
  ArrayRef<Term> terms = load.access.offset.terms;
  if (terms.size() != 1 || terms.front().kind != Term::Kind::Digit)
    return 0;
  const Digit &digit = fusion.space.getDigits()[terms.front().id];
  bool isTable = digit.kind == Digit::Kind::Loaded &&
                 digit.divisor.max() <= mostEntries &&
                 load.access.getElementBytes() <= 4;
  return isTable ? static_cast<int>(digit.divisor.max()) : 0;
}

bool tenon::isLoadedLate(const Fusion &fusion, const Node &load) {
  return llvm::any_of(load.operands, [&](NodeId index) {
    return llvm::any_of(fusion.space.getReducedAxes(), [&](AxisId axis) {
      return fusion.nodes[index].axes[axis];
    });
  });
}

int tenon::countLookups(const Fusion &fusion, NodeId factor) {
  return static_cast<int>(
      llvm::count_if(fusion.getLoads(factor), [&](NodeId id) {
        return isLoadedLate(fusion, fusion.nodes[id]);
      }));
}

double tenon::countPackedBytes(const Fusion &fusion, NodeId factor) {
  double bytes = 0;
  for (NodeId id : fusion.getLoads(factor))
    bytes +=
        static_cast<double>(fusion.getFootprint(fusion.nodes[id].access).max());
  for (AxisId axis : llvm::seq(fusion.space.getNumAxisIds()))
    if (fusion.nodes[factor].axes[axis])
      bytes /= std::max<double>(fusion.space.getSize(axis).max(), 1);
  return bytes;
}

int tenon::getPackedWidth(const Fusion &fusion, const Access &access,
                          AxisId axis, int limit) {
  if (fusion.space.getStride(access.offset, axis))
    return getAlignedWidth(fusion, access, axis, limit);
  return static_cast<int>(
      std::gcd(limit, fusion.space.getSize(axis).getFactor()));
}

/// Only what follows from the largest load differs for each element. Most of
/// that is done two elements at a time.
double tenon::weighDecoding(const Fusion &fusion, NodeId factor) {
  constexpr double extraction = 1.25, arithmetic = 0.5, lookup = 2, gather = 6;
  // A byte takes a second mask or conversion, and a float of 4 bits more.
  constexpr double byte = 0.75, nibble = 1.75;
  const Access *lead = findLargestLoad(fusion, factor);
  bool hasFields = needsField(fusion, factor);
  DenseSet<NodeId> varying;
  double instructions = 0;
  for (NodeId id : fusion.getNeeded(factor)) {
    const Node &node = fusion.nodes[id];
    bool isLoad = node.kind == Node::Kind::Load;
    if (&node.access == lead)
      instructions += extraction + (hasFields ? 0 : byte);
    else if (node.kind == Node::Kind::Field &&
             isa<FloatType>(getElementTypeOrSelf(node.value)))
      instructions += nibble;
    else if (isLoad && isLoadedLate(fusion, node))
      instructions += countTableEntries(fusion, node) != 0 ? lookup : gather;
    else if (llvm::none_of(node.operands,
                           [&](NodeId x) { return varying.contains(x); }))
      continue;
    else if (node.kind == Node::Kind::Compute &&
             !isa<CastOpInterface>(node.value.getDefiningOp()))
      instructions += arithmetic;
    varying.insert(id);
  }
  return instructions;
}

/// `index` at `coordinate` of `axis`, where the other axes and all data are 0.
static int64_t sample(const IndexSpace &space, const LinearIndex &index,
                      AxisId axis, int64_t coordinate) {
  DenseMap<unsigned, int64_t> digits;
  auto sum = [&](const LinearIndex &terms) {
    int64_t total = 0;
    for (const Term &term : terms.terms)
      if (term.kind == Term::Kind::Digit)
        total += term.scale.min() * digits.lookup(term.id);
      else if (term.is(Term::Kind::Axis, axis))
        total += term.scale.min() * coordinate;
    return total;
  };
  for (unsigned id : space.listDigits(index)) {
    const Digit &digit = space.getDigits()[id];
    int64_t dividend = sum(digit.dividend), divisor = digit.divisor.min();
    digits[id] = digit.kind == Digit::Kind::Quotient ? dividend / divisor
                 : digit.kind == Digit::Kind::Remainder
                     ? dividend % divisor
                     : std::min(dividend, divisor - 1);
  }
  return sum(index);
}

Packing::Packing(const Fusion &fusion, const Access &access, AxisId axis)
    : elementBytes(access.getElementBytes()),
      alignment(access.alignment / elementBytes) {
  for (int coordinate : llvm::seq(widest))
    offsets.push_back(sample(fusion.space, access.offset, axis, coordinate));
  for (const Term &term : access.offset.terms)
    if (term.scale != 1 || term.kind == Term::Kind::Constant)
      alignment = std::gcd(alignment, term.scale.getFactor());
}

SmallVector<int64_t, Packing::widest> Packing::list(int width) const {
  SmallVector<int64_t, widest> sorted(ArrayRef(offsets).take_front(width));
  llvm::sort(sorted);
  sorted.erase(llvm::unique(sorted), sorted.end());
  return sorted;
}

int Packing::countElements(int width) const {
  return static_cast<int>(list(width).size());
}

int Packing::countPerLoad(int width, int most) const {
  SmallVector<int64_t, widest> sorted = list(width);
  int64_t run = 1;
  while (run < std::ssize(sorted) && sorted[run] == sorted.front() + run)
    ++run;
  return static_cast<int>(std::gcd(std::gcd(run, alignment), most));
}

int Packing::countWithin(int bytes) const {
  int width = widest;
  while (width > 1 && countElements(width) * elementBytes > bytes)
    width /= 2;
  return width;
}

int Packing::countSharers() const {
  auto other = std::ranges::adjacent_find(offsets, std::not_equal_to());
  return std::min(static_cast<int>(other - offsets.begin()) + 1, widest);
}
