//===- Tile.cpp - What each lane has of a subgroup's attention ------------===//

#include "Generators/Attention/Tile.h"

#include "Cost/Model.h"
#include "Tile/MatrixUnit.h"

#include "tenon/Dialect/ElementTypes.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

using Side = int Cell::*;

static unsigned getLaneMask(ArrayRef<int> steps) {
  unsigned mask = 0;
  for (auto [bit, step] : llvm::enumerate(steps))
    if (step != 0)
      mask |= 1U << bit;
  return mask;
}

static unsigned getLaneMask(const FragmentLayout &layout, Side side) {
  return getLaneMask(llvm::map_to_vector(
      layout.laneBits, [&](Cell step) { return step.*side; }));
}

unsigned Positions::getLaneMask() const { return ::getLaneMask(laneSteps); }

Int Positions::locate(KernelBuilder &k) const {
  FragmentLayout lanes;
  for (int step : laneSteps)
    lanes.laneBits.push_back({step, 0});
  return locateElement(k, lanes).row;
}

int Positions::locate(int lane) const {
  int position = 0;
  for (auto [bit, step] : llvm::enumerate(laneSteps))
    position += (lane >> bit & 1) * step;
  return position;
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

unsigned Turned::getPartMask() const {
  return isFma() ? getLaneMask(lhs, &Cell::column) : 0;
}

static void multiplyByFma(KernelBuilder &k, const Held &left, const Held &right,
                          Held &sums) {
  for (auto [row, ofRow] : llvm::zip_equal(left, sums))
    for (auto [column, sum] : llvm::zip_equal(right, ofRow))
      for (auto [a, b] : llvm::zip_equal(row, column)) {
        Value wide = k.convert(a, sum.getType());
        sum = LLVM::FMAOp::create(k, wide, k.convert(b, sum.getType()), sum);
      }
}

void Turned::multiply(KernelBuilder &k, const Held &left, const Held &right,
                      Held &sums) const {
  if (isFma())
    return multiplyByFma(k, left, right, sums);
  Multiplier multiplier(k, *original);
  auto pack = [&](const FragmentLayout &layout, const Held &held, int tile,
                  int nth) {
    Deal across(layout, &Cell::row), steps(layout, &Cell::column);
    Values elements;
    for (int element : llvm::seq(layout.size())) {
      auto [row, step] = layout.locate(0, element);
      size_t own = across.getElement(tile, row);
      elements.push_back(own < held.size()
                             ? held[own][steps.getElement(nth, step)]
                             : k.zero(held[0][0].getType()));
    }
    return multiplier.pack(elements);
  };

  Deal rows(sum, &Cell::row), columns(sum, &Cell::column);
  int count =
      static_cast<int>(left[0].size()) / Deal(lhs, &Cell::column).countEach();
  auto packedLeft = llvm::map_to_vector(
      llvm::seq(count), [&](int nth) { return pack(lhs, left, 0, nth); });
  for (int tile :
       llvm::seq(static_cast<int>(sums[0].size()) / columns.countEach())) {
    Values absent(sum.size(), k.zero(k.getF32Type()));
    auto find = [&](int element) -> Value & {
      auto [row, column] = sum.locate(0, element);
      size_t own = rows.getElement(0, row);
      return own < sums.size() ? sums[own][columns.getElement(tile, column)]
                               : absent[element];
    };
    Value total =
        k.toVector(llvm::map_to_vector(llvm::seq(sum.size()), [&](int element) {
          return Value(find(element));
        }));
    for (int nth : llvm::seq(count)) {
      Values a = packedLeft[nth], b = pack(rhs, right, tile, nth);
      total = isSwapped ? multiplier.multiply(b, a, total)
                        : multiplier.multiply(a, b, total);
    }
    for (auto [element, value] : llvm::enumerate(multiplier.unpack(total)))
      find(static_cast<int>(element)) = value;
  }
}

static Turned turn(const MatrixInstruction &instruction) {
  Turned turned{instruction, &instruction};
  if (getLaneMask(instruction.sum, &Cell::row) ==
      getLaneMask(instruction.lhs, &Cell::row))
    return turned;
  turned.isSwapped = true;
  std::swap(turned.m, turned.n);
  std::swap(turned.lhs, turned.rhs);
  for (Cell &bit :
       llvm::concat<Cell>(turned.sum.laneBits, turned.sum.elementBits))
    std::swap(bit.row, bit.column);
  return turned;
}

/// `near` neighbouring lanes lie along a head, and `far` sets of them have
/// different keys. Each has all `rows`.
static Turned describeFma(int rows, int near, int far, bool sumsOverKeys) {
  Turned fma = {};
  fma.m = rows;
  fma.n = sumsOverKeys ? near : far;
  fma.k = sumsOverKeys ? far : near;
  auto deal = [&](Fragment &fragment, Cell across, Cell step) {
    appendBits(fragment.laneBits, near, sumsOverKeys ? across : step);
    appendBits(fragment.laneBits, far, sumsOverKeys ? step : across);
  };
  deal(fma.lhs, {}, {0, 1});
  deal(fma.rhs, {1, 0}, {0, 1});
  deal(fma.sum, {0, 1}, {});
  appendBits(fma.lhs.elementBits, rows, {1, 0});
  appendBits(fma.sum.elementBits, rows, {1, 0});
  return fma;
}

const MatrixInstruction *attention::findInstruction(Type factors,
                                                    const Target &target) {
  ElementType type = getElementType(factors).value();
  const MatrixInstruction *found =
      findMatrixInstruction(target, type, type, ElementType::F32);
  return found && found->isExact() ? found : nullptr;
}

Engine::Engine(const Problem &problem, const Target &target)
    : vector(target.vectorBytes / getByteSize(problem.type)) {
  if (const MatrixInstruction *found = findInstruction(problem.type, target)) {
    first = second = turn(*found);
    return;
  }
  // A lane has 16 elements of each query and of each result.
  // That sets the order of a score's sum, and the bound of a `?` must not.
  constexpr int perLane = 16, maxRows = 4, orderedDepth = 128;
  int64_t depth = problem.isOrdered() ? orderedDepth : problem.depth.size.max();
  int near = model::roundUp(depth / perLane, 4, 16);
  int far = target.subgroupSize / near;
  first = describeFma(maxRows, near, far, /*sumsOverKeys=*/false);
  second = describeFma(maxRows, near, far, /*sumsOverKeys=*/true);
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

/// Along `side` of `layout`, for `count` instructions that `deal` numbers.
static Positions spread(const FragmentLayout &layout, Side side,
                        const Deal &deal, int count) {
  Deal own(layout, side);
  Positions positions{.run = deal.getRun()};
  for (Cell step : layout.laneBits)
    positions.laneSteps.push_back(deal.getPosition(0, step.*side));
  positions.offsets.resize(static_cast<size_t>(count) * own.countEach());
  for (int nth : llvm::seq(count))
    for (int element : llvm::seq(layout.size())) {
      int coordinate = layout.locate(0, element).*side;
      positions.offsets[own.getElement(nth, coordinate)] =
          deal.getPosition(nth, coordinate);
    }
  return positions;
}

Tile::Tile(const Problem &problem, const Engine &engine, int keyCount,
           int columnCount) {
  const Turned &first = engine.first, &second = engine.second;
  height = model::roundUp(problem.rows.size.max(), 1, first.m);
  rows = spread(first.lhs, &Cell::row, Deal(first.lhs, &Cell::row), 1);
  llvm::erase_if(rows.offsets, [&](int row) { return row >= height; });
  // Lanes beyond a short tile repeat its rows.
  for (int &step : rows.laneSteps)
    step %= height;

  Deal steps(first.lhs, &Cell::column, engine.vector);
  paddedDepth = static_cast<int>(
      llvm::alignTo(problem.depth.size.max(),
                    std::max(first.k, steps.countLanes() * engine.vector)));
  depth = spread(first.lhs, &Cell::column, steps, paddedDepth / first.k);

  Deal lines(first.rhs, &Cell::row);
  keys = spread(first.rhs, &Cell::row, lines, keyCount / first.n);
  weighed = scored =
      spread(first.sum, &Cell::column, lines, keyCount / first.n);
  partner = scored.getLaneMask() & ~getLaneMask(second.lhs, &Cell::column);
  if (partner != 0) {
    int apart = std::exchange(weighed.laneSteps[llvm::Log2_32(partner)], 0);
    for (int offset : scored.offsets)
      weighed.offsets.push_back(offset + apart);
  }

  int count = columnCount / second.n;
  Deal ofColumns(second.rhs, &Cell::row, std::gcd(count, engine.vector));
  columns = spread(second.rhs, &Cell::row, ofColumns, count);
  mixed = spread(second.sum, &Cell::column, ofColumns, count);
}
