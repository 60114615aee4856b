//===- SkewedSlabs.cpp - Slabs of lines that start anywhere ---------------===//

#include "Emit/Matrix/SkewedSlabs.h"

using namespace mlir;
using namespace tenon;

constexpr int wordBytes = 4;
/// A thread reads this many vectors before it writes any back.
constexpr int realignedTogether = 4;

SkewedSlabs::SkewedSlabs(Slabs plain, const TiledProduct &product,
                         const Tiling &tiling, int side, Value shared)
    : Slabs(std::move(plain)), access(product.fusion.nodes[factor.node].access),
      lineAxis((factor.isAlongSteps ? factor.axes : product.axes.k).front()),
      stride(product.getLineStride(factor)), elementBytes(product.operandBytes),
      vectorBytes(vector.width * elementBytes),
      team(product.getStretch(tiling, side) / vector.width) {
  phase = values.getSkew(batch, {vector.axis, vector.width, &access});
  spares = k.advance(shared, product.operandType,
                     k.constant(int64_t{tiling.extent[side]} * tiling.depth));
  isLastOfTeam = k.both(hasVectors, k.equal(k.thread() % team, team - 1));
}

Int SkewedSlabs::getSkew(Int line) {
  Int step = k.param(k.host(stride) % vector.width);
  return k.toInt(k.emit((phase + line * step) % vector.width));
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

Value SkewedSlabs::getSpare(int index, Int stage) {
  int64_t teams = (1 << vectors.laneBits.size()) / team;
  Int slot = k.thread() / team + index * teams;
  Value spare = k.advance(spares, k.getI8Type(), slot * vectorBytes);
  return k.advance(spare, k.getI8Type(), stage);
}

//===----------------------------------------------------------------------===//
// Copying
//===----------------------------------------------------------------------===//

SkewedSlabs::Source SkewedSlabs::locate(const Span &steps, int index) {
  Cell shift = vectors.locate(0, index);
  Int line = first.row + shift.row, position = first.column + shift.column;
  Span lines = span, positions = steps;
  if (!factor.isAlongSteps) {
    std::swap(line, position);
    std::swap(lines, positions);
  }

  // A line past the edge reads nothing, but its address must be aligned too.
  Point start = lines.locate(values, batch, line, 1);
  Int skew = lines.isWhole ? getSkewOfVector(index)
                           : getSkew(start[lineAxis] % vector.width);
  Value isReal = lines.contains(values, line);
  auto countFrom = [&](Int from, Int most) {
    if (!positions.isWhole) {
      Int end = k.param(values.getFusion().space.getSize(vector.axis));
      most = k.min(most, end - k.min(positions.first + from, end));
    }
    return isReal ? k.select(isReal, most, k.constant(0)) : most;
  };

  Int aligned = position - skew;
  Value address = values.getAddress(access, start);
  for (Int step : {aligned, positions.first})
    address = k.advance(address, access.getElementType(), step);
  return {address,
          values.evaluate(access.offset, start) + aligned + positions.first,
          countFrom(aligned, k.constant(vector.width)),
          countFrom(aligned + vector.width, skew)};
}

bool SkewedSlabs::mayPrecedeTensor(int index) const {
  auto [line, position] = vectors.locate(0, index);
  if (!factor.isAlongSteps)
    std::swap(line, position);
  return access.alignment < vectorBytes &&
         line * std::min<int64_t>(stride.min(), vector.width) + position <
             vector.width;
}

/// A copy can stop short of a vector's end, but not skip its start.
void SkewedSlabs::copyElements(const Source &source, Value destination) {
  Type type = access.getElementType();
  Values lanes = {k.zero(type)};
  for (int lane : llvm::seq(1, vector.width)) {
    Int offset = source.offset + lane;
    Value hasBegun = k.less(k.constant(-1), offset);
    Value isReal = k.both(hasBegun, k.less(k.constant(lane), source.count));
    Int index = k.select(isReal, offset, k.constant(0));
    Value element = k.load(type, k.lookUp(access.tensor), index);
    lanes.push_back(k.select(isReal, element, lanes.front()));
  }
  k.storeLanes(lanes, destination, vectorBytes);
}

void SkewedSlabs::copy(const Span &steps, Int stage) {
  auto start = [&](Value source, Value destination, Int count) {
    copyAsync(k, source, destination, vectorBytes, count * elementBytes,
              factor.isReused);
  };
  SmallVector<Source, 0> sources;
  for (int index : llvm::seq(vectors.size()))
    sources.push_back(locate(steps, index));

  k.when(isLastOfTeam, [&] {
    for (auto [index, source] : llvm::enumerate(sources)) {
      Value next =
          k.advance(source.address, k.getI8Type(), k.constant(vectorBytes));
      start(next, getSpare(static_cast<int>(index), stage), source.countOfNext);
    }
  });
  // The first vector goes last, in case it has to wait for its elements.
  k.when(hasVectors, [&] {
    for (int index : llvm::reverse(llvm::seq(vectors.size()))) {
      const Source &source = sources[index];
      Value slot = getSlot(index, stage);
      auto copyVector = [&] { start(source.address, slot, source.count); };
      if (mayPrecedeTensor(index))
        k.either(
            k.less(source.offset, k.constant(0)),
            [&] { copyElements(source, slot); }, copyVector);
      else
        copyVector();
    }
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
  auto loadAll = [&](auto getAddress) {
    Values words;
    for (int index : indices)
      words.append(k.loadLanes(k.getI32Type(), count,
                               (this->*getAddress)(index, stage), vectorBytes));
    return words;
  };

  // Idle threads take part too, since a shuffle needs the whole subgroup.
  Values zeros(indices.size() * count, k.zero(k.getI32Type()));
  Values own =
      k.when(hasVectors, zeros, [&] { return loadAll(&SkewedSlabs::getSlot); });
  Values next = k.when(isLastOfTeam, team > 1 ? takeFromNext(k, own) : zeros,
                       [&] { return loadAll(&SkewedSlabs::getSpare); });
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
