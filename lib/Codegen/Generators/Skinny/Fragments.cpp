//===- Fragments.cpp - Factors from global memory to the lanes ------------===//

#include "Generators/Skinny/Fragments.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

/// Converts signed bytes to 16-bit floats, two with each instruction. Under the
/// exponent at which a float counts in ones, a byte's low seven bits and its
/// sign bit make two floats, and the byte is their difference. In bf16 the sign
/// bit lands in the exponent, where it happens to be worth 128 too.
static Values convertBytes(KernelBuilder &k, ArrayRef<Value> bytes,
                           FloatType type) {
  APFloat base(type.getFloatSemantics(), 1U << (type.getFPMantissaWidth() - 1));
  auto highByte = base.bitcastToAPInt().extractBits(8, 8);
  Value exponents = arith::ConstantOp::create(
      k, DenseElementsAttr::get(VectorType::get(4, k.getI8Type()), highByte));

  Values floats;
  for (; !bytes.empty(); bytes = bytes.drop_front(4)) {
    Value word = k.toVector(bytes.take_front(4));
    for (int first : {0, 2}) {
      Value spread = LLVM::ShuffleVectorOp::create(
          k, word, exponents, ArrayRef{first, 4, first + 1, 4});
      Value bits = LLVM::BitcastOp::create(k, k.getI32Type(), spread);
      auto keep = [&](int64_t half) -> Value {
        Value mask = k.integer(bits.getType(), half * 0x10001);
        return LLVM::BitcastOp::create(k, VectorType::get(2, type),
                                       arith::AndIOp::create(k, bits, mask));
      };
      Value low = keep(0xff7f);
      floats.append(k.toElements(arith::SubFOp::create(k, low, keep(0xff80))));
    }
  }
  return floats;
}

Int Strip::locate(Evaluator &values, Int nth, int width) const {
  KernelBuilder &k = values.getBuilder();
  AffineExpr size = k.host(values.getFusion().space.getSize(axis));
  if (spacing > 1)
    return first + k.min(nth, (k.param(size) - 1 - first) / spacing) * spacing;
  return k.min(first / width + nth, k.param(size.floorDiv(width)) - 1) * width;
}

Fragments::Fragments(Evaluator &values, const MatrixInstruction &instruction,
                     const SkinnySide &side, const Point &origin,
                     const Strip &strip, Int offset, int tiles,
                     const Vector &vector)
    : k(values.getBuilder()), values(values), side(side),
      multiplier(k, instruction), tiles(tiles),
      across(side.deal(values.getFusion(), k.getTarget(), tiles)),
      depth(side.layout, &Cell::column, vector.width), along(vector),
      loaded(across.getRun() > 1 ? Vector{side.axis, across.getRun()} : along) {
  FragmentLayout lanes = side.layout;
  for (Cell &step : lanes.laneBits)
    step = {across.getLane(step.row), depth.getLane(step.column)};
  Place lane = locateElement(k, lanes);
  laneInDepth = lane.column;

  int run = across.getRun(), spanned = run > 1 ? 1 : along.width;
  for (int row = 0; row < tiles * across.countEach(); row += run) {
    Int nth =
        offset / run + lane.row + int64_t{row / run} * across.countLanes();
    runs.emplace_back(origin)[side.axis] = strip.locate(values, nth, run);
    for (int column = 0; column < along.width; column += spanned)
      starts.push_back({row, column});
  }
}

NodeId Fragments::getSource(NodeId factor) const {
  const Node &node = values.getFusion().nodes[factor];
  auto conversion = node.value.getDefiningOp<arith::SIToFPOp>();
  bool isByte = node.kind == Node::Kind::Compute && conversion &&
                getElementTypeOrSelf(conversion.getIn()).isInteger(8);
  bool comesInPairs =
      getByteSize(multiplier.getOperandType()) == 2 && loaded.width >= 4;
  return isByte && comesInPairs ? node.operands.front() : factor;
}

/// Marks the vector loads at `first` that no other row or step shares.
void Fragments::markStreamed(const Point &first) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getLoads(side.factors)) {
    const AxisSet &axes = fusion.nodes[id].axes;
    auto lane = values.at(id, first).getDefiningOp<vector::ExtractOp>();
    if (lane && axes[side.axis] && axes[along.axis])
      lane.getSource().getDefiningOp<LLVM::LoadOp>().setNontemporal(true);
  }
}

Values Fragments::fetch(ArrayRef<Step> steps, Accumulator::Locator locate,
                        bool isStreamed) {
  auto getFirst = [&](Cell start, const Step &step) {
    return along.getLane(locate(runs[start.row / across.getRun()], step.index),
                         start.column);
  };
  for (Cell start : starts)
    for (const Step &step : steps) {
      values.prefetch(side.factors, getFirst(start, step), loaded);
      if (isStreamed)
        markStreamed(getFirst(start, step));
    }

  Values vectors;
  for (const Step &step : steps)
    for (NodeId factor : side.factors)
      for (Cell start : starts) {
        NodeId source = getSource(factor);
        Point first = getFirst(start, step);
        Values lanes;
        for (int lane : llvm::seq(loaded.width)) {
          Value value = values.at(source, loaded.getLane(first, lane));
          lanes.push_back(source == factor ? multiplier.toOperand(value)
                                           : value);
        }
        vectors.push_back(k.toVector(lanes));
      }
  return vectors;
}

Fragments::Words Fragments::arrange(int contraction, ArrayRef<Step> steps,
                                    ValueRange fetched) {
  Type type = multiplier.getOperandType();
  int deep = static_cast<int>(steps.size()) * depth.getRun();
  SmallVector<Values> held(runs.size() * across.getRun(), Values(deep));
  for (auto [nth, step] : llvm::enumerate(steps))
    for (auto [start, vector] : llvm::zip_first(
             starts, fetched.drop_front(nth * countVectors() +
                                        contraction * starts.size()))) {
      // Both factors are zero past the end, as either may repeat an infinity.
      Values lanes = k.toElements(
          step.isReal ? k.select(step.isReal, vector, k.zero(vector.getType()))
                      : vector);
      if (lanes.front().getType() != type)
        lanes = convertBytes(k, lanes, cast<FloatType>(type));
      Cell at = start;
      for (Value lane : lanes) {
        held[at.row][nth * depth.getRun() + at.column] = lane;
        ++(loaded.axis == side.axis ? at.row : at.column);
      }
    }

  Words words(tiles);
  for (int tile : llvm::seq(tiles))
    for (int nth : llvm::seq(deep / depth.countEach())) {
      Values elements;
      for (int element : llvm::seq(side.layout.size())) {
        auto [row, column] = side.layout.locate(0, element);
        elements.push_back(
            held[across.getElement(tile, row)][depth.getElement(nth, column)]);
      }
      words[tile].push_back(multiplier.pack(elements));
    }
  return words;
}
