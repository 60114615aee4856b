//===- SkewedSlabs.cpp - Slabs of lines that start anywhere ---------------===//

#include "Generators/Tiled/SkewedSlabs.h"

using namespace mlir;
using namespace tenon;

constexpr int wordBytes = 4;
/// A thread reads this many vectors before it writes any back.
constexpr int realignedTogether = 4;

static AffineExpr findEnd(KernelBuilder &k, const IndexSpace &space,
                          const Access &access) {
  AffineExpr end = k.host(1);
  for (const Term &term : access.offset.terms) {
    bool isAxis = term.kind == Term::Kind::Axis;
    end = end + k.host(term.scale) *
                    (isAxis ? k.host(space.getSize(term.id)) - 1 : k.host(1));
  }
  return end;
}

SkewedSlabs::SkewedSlabs(Slabs plain, const TiledProduct &product,
                         const Tiling &tiling, int side, Value shared)
    : Slabs(std::move(plain)), access(*factor.lead),
      lineAxis((factor.isAlongSteps ? factor.axes : product.steps).front()),
      stride(product.getLineStride(factor)), numLines(tiling.extent[side]),
      lineLength(tiling.depth), elementBytes(product.operandBytes),
      vectorBytes(vector.width * elementBytes),
      team(product.getStretch(tiling, side) / vector.width) {
  if (!factor.isAlongSteps)
    std::swap(numLines, lineLength);
  end = k.param(findEnd(k, product.fusion.space, access));
  phase = values.getSkew(batch, {vector.axis, vector.width, &access});
  spares = k.advance(shared, product.operandType,
                     k.constant(int64_t{numLines} * lineLength));
  isLastOfTeam = k.both(hasVectors, k.equal(k.thread() % team, team - 1));
}

Int SkewedSlabs::getSkew(Int line) {
  Int step = k.param(k.host(stride) % vector.width);
  return k.seal((phase + line * step) % vector.width);
}

/// The same in every slab, and mostly for all of a thread's vectors.
Int SkewedSlabs::getSkewOfVector(int index) {
  auto [row, step] = vectors.locate(0, index);
  int width = vector.width;
  return getSkew(factor.isAlongSteps
                     ? span.first % width + first.row + row % width
                     : first.column + step % width);
}

Value SkewedSlabs::getSlot(int index, Int stage) {
  return matrix.getAddress(first, vectors.locate(0, index), stage);
}

Value SkewedSlabs::getSpare(Int index, Int stage) {
  int64_t teams = (1 << vectors.laneBits.size()) / team;
  Int slot = k.thread() / team + index * teams;
  Value spare = k.advance(spares, k.getI8Type(), slot * vectorBytes);
  return k.advance(spare, k.getI8Type(), stage);
}

//===----------------------------------------------------------------------===//
// Copying
//===----------------------------------------------------------------------===//

std::pair<Span, Span> SkewedSlabs::orient(const Span &steps) const {
  return factor.isAlongSteps ? std::pair(span, steps) : std::pair(steps, span);
}

std::pair<SkewedSlabs::Source, SkewedSlabs::Source>
SkewedSlabs::locate(const Span &steps, Place place, std::optional<Int> skew) {
  auto [lines, positions] = orient(steps);
  auto [line, position] = place;
  if (!factor.isAlongSteps)
    std::swap(line, position);

  // A line past the edge reads nothing, but its address must be aligned too.
  Point origin = lines.locate(values, batch, line, 1);
  if (!skew || !lines.isWhole)
    skew = getSkew(origin[lineAxis] % vector.width);
  Value isReal = lines.contains(values, line);
  auto getSource = [&](Int from, Int count) -> Source {
    if (!positions.isWhole) {
      Int size = k.param(values.getFusion().space.getSize(vector.axis));
      count = k.min(count, size - k.min(positions.first + from, size));
    }
    Value address = values.getAddress(access, origin);
    auto [computed, added] = from.splitConstant();
    for (Int step : {computed, positions.first, k.constant(added)})
      address = k.advance(address, access.getElementType(), step);
    return {address,
            values.evaluate(access.offset, origin) + positions.first + from,
            isReal ? k.select(isReal, count, k.constant(0)) : count};
  };
  return {getSource(position - *skew, k.constant(vector.width)),
          getSource(position - *skew + vector.width, *skew)};
}

void SkewedSlabs::start(const Source &source, Value slot) {
  copyAsync(k, source.address, slot, vectorBytes, source.count * elementBytes,
            factor.isReused);
}

void SkewedSlabs::copy(const Span &steps, Int stage) {
  auto copyInside = [&] {
    forEachSlot(steps, stage, [&](const Source &source, Value slot) {
      k.either(sticksOut(source), [] {}, [&] { start(source, slot); });
    });
  };
  k.either(isNearEnds(steps), copyInside, [&] {
    SmallVector<std::pair<Source, Source>, 0> sources;
    for (int index : llvm::seq(vectors.size())) {
      auto [row, step] = vectors.locate(0, index);
      sources.push_back(locate(steps, {first.row + row, first.column + step},
                               getSkewOfVector(index)));
    }
    k.when(hasVectors, [&] {
      for (int index : llvm::seq(vectors.size()))
        start(sources[index].first, getSlot(index, stage));
    });
    k.when(isLastOfTeam, [&] {
      for (int index : llvm::seq(vectors.size()))
        start(sources[index].second, getSpare(k.constant(index), stage));
    });
  });
}

//===----------------------------------------------------------------------===//
// The tensor's ends
//===----------------------------------------------------------------------===//

Value SkewedSlabs::isNearEnds(const Span &steps) {
  auto [lines, positions] = orient(steps);
  auto getOffset = [&](int line) {
    Point origin = lines.locate(values, batch, k.constant(line), 1);
    return values.evaluate(access.offset, origin) + positions.first;
  };
  Int room = end - getOffset(numLines - 1) - lineLength;
  // No vector starts before an aligned tensor.
  if (access.alignment < vectorBytes)
    room = k.min(getOffset(0), room);
  return k.less(room, k.constant(vector.width));
}

Value SkewedSlabs::sticksOut(const Source &source) {
  Int zero = k.constant(0), after = end - source.offset - vector.width;
  Value isRead = k.less(zero, source.count);
  return k.both(isRead, k.less(k.min(source.offset, after), zero));
}

void SkewedSlabs::forEachSlot(const Span &steps, Int stage, Visitor visit) {
  auto visitVector = [&](Int index) {
    Place place = first;
    for (auto [bit, cell] : llvm::enumerate(vectors.elementBits)) {
      Int isSet = index / (int64_t{1} << bit) % 2;
      place = {place.row + isSet * cell.row,
               place.column + isSet * cell.column};
    }
    auto [own, next] = locate(steps, place, std::nullopt);
    visit(own, matrix.getAddress(place, {}, stage));
    k.when(isLastOfTeam, [&] { visit(next, getSpare(index, stage)); });
  };
  k.when(hasVectors, [&] {
    k.loop(k.constant(0), k.constant(vectors.size()), k.constant(1),
           visitVector);
  });
}

void SkewedSlabs::copyEnds(const Span &steps, Int stage) {
  Type type = access.getElementType();
  auto copyElements = [&](const Source &source, Value slot) {
    k.storeLanes(Values(vector.width, k.zero(type)), slot, vectorBytes);
    Int outside = k.min(source.offset, k.constant(0)) * -1;
    k.loop(outside, source.count, k.constant(1), [&](Int lane) {
      k.store(k.load(type, source.address, lane), slot, lane);
    });
  };
  k.when(isNearEnds(steps), [&] {
    forEachSlot(steps, stage, [&](const Source &source, Value slot) {
      k.when(sticksOut(source), [&] { copyElements(source, slot); });
    });
  });
}

//===----------------------------------------------------------------------===//
// Realigning
//===----------------------------------------------------------------------===//

/// The vector that starts `bytes` into `low`, and goes on into `high`.
static Values shiftDown(KernelBuilder &k, ValueRange low, ValueRange high,
                        Int bytes) {
  Values words = llvm::to_vector(llvm::concat<Value>(low, high));
  int64_t count = std::ssize(low);
  for (int64_t by = count / 2; by > 0; by /= 2) {
    Value moves = k.equal(bytes / (by * wordBytes) % 2, 1);
    for (int64_t nth : llvm::seq(count + by))
      words[nth] = k.select(moves, words[nth + by], words[nth]);
  }
  Value bits = k.convert(k.emit(bytes * 8), k.getI32Type());
  for (int64_t nth : llvm::seq(count))
    words[nth] = LLVM::FshrOp::create(k, words[nth + 1], words[nth], bits);
  words.truncate(count);
  return words;
}

/// What the next lane of the subgroup has.
static Values takeFromNext(KernelBuilder &k, ValueRange words) {
  int lanes = k.getTarget().subgroupSize;
  Value own = k.emit(k.thread() % lanes);
  Value next = k.emit((k.thread() + 1) % lanes);
  Int mask = k.toInt(arith::XOrIOp::create(k, own, next));
  return llvm::map_to_vector(
      words, [&](Value word) { return k.shuffleXor(word, mask); });
}

void SkewedSlabs::realignVectors(llvm::iota_range<int> indices, Int stage) {
  int count = vectorBytes / wordBytes;
  auto loadAll = [&](bool isSpare) {
    Values words;
    for (int index : indices) {
      Value address =
          isSpare ? getSpare(k.constant(index), stage) : getSlot(index, stage);
      words.append(k.loadLanes(k.getI32Type(), count, address, vectorBytes));
    }
    return words;
  };

  // Idle threads take part too, since a shuffle needs the whole subgroup.
  Values zeros(indices.size() * count, k.zero(k.getI32Type()));
  Values own =
      k.when(hasVectors, zeros, [&] { return loadAll(/*isSpare=*/false); });
  Values next = k.when(isLastOfTeam, team > 1 ? takeFromNext(k, own) : zeros,
                       [&] { return loadAll(/*isSpare=*/true); });
  k.when(hasVectors, [&] {
    for (auto [nth, index] : llvm::enumerate(indices)) {
      Values words = shiftDown(k, ValueRange(own).slice(nth * count, count),
                               ValueRange(next).slice(nth * count, count),
                               getSkewOfVector(index) * elementBytes);
      k.storeLanes(words, getSlot(index, stage), vectorBytes);
    }
  });
}

void SkewedSlabs::realign(Int stage) {
  int together = std::min(vectors.size(), realignedTogether);
  for (int index = 0; index < vectors.size(); index += together)
    realignVectors(llvm::seq(index, index + together), stage);
}
