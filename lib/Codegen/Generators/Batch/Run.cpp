//===- Run.cpp - Whole matrices between global and shared memory ----------===//

#include "Generators/Batch/Run.h"

#include "Tile/Decoder.h"
#include "Tile/MatrixUnit.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::batch;

/// The elements that a thread holds while their loads are in flight.
constexpr int maxElementsInFlight = 32, maxPiecesInFlight = 8;

/// The largest power of two, up to `width`, that the first element of a flat
/// access is aligned to, in elements.
static int64_t getGrain(const Access &access, int width) {
  int64_t grain = std::gcd(width, access.alignment / access.getElementBytes());
  for (const Term &term : access.offset.terms)
    if (term.kind != Term::Kind::Axis)
      grain = std::gcd(grain, term.scale.getFactor());
  return grain;
}

Run::Run(Evaluator &values, const Division &division, const Matrices &matrices,
         int width, Value shared)
    : k(values.getBuilder()), values(values), matrices(matrices),
      shared(shared), width(width), threads(division.countThreads()) {
  int length = division.countMatrices() * matrices.size;
  Size total = division.product->count * matrices.size;
  const Access *lead = matrices.lead;
  int64_t grain = lead ? getGrain(*lead, width) : width;
  isSkewed = grain < width;
  bool isInPhase = !isSkewed && length % width == 0;
  hasScalars = !isInPhase || !total.isMultipleOf(width);

  Int begin = k.block() * length, skew = k.constant(0);
  if (isSkewed) {
    int64_t bytes = lead->getElementBytes();
    Int address = k.toInt(values.getAddress(*lead, values.getOrigin()));
    skew = address % (width * bytes) / (grain * bytes) * grain;
  }
  phase = (begin + skew) % width;
  origin = begin - phase;

  // A copy may as well take the ends of the neighbours' runs, so that only the
  // ends of the tensor need scalars.
  maxVectors = length / width;
  first = phase;
  last = phase + length;
  if (matrices.isAsync) {
    maxVectors =
        llvm::divideCeilSigned(length + (isInPhase ? 0 : width - 1), width);
    first = isSkewed ? k.min(origin, k.constant(0)) * -1 : k.constant(0);
    last = k.constant(int64_t{maxVectors} * width);
  }
  last = k.min(last, k.param(total) - origin);
}

Run::Piece Run::getPiece(Int index, int count) {
  Piece piece = {index, count};
  // Emitted first, lest simplification divide a negative part of it.
  Int element = k.seal(origin + index);
  for (int lane : llvm::seq(count))
    piece.points.push_back(
        values.locate(values.getOrigin(), matrices.axes, element + lane));
  return piece;
}

void Run::forEachPiece(bool waitsForLoads,
                       function_ref<void(const Piece &)> read,
                       function_ref<void(const Piece &)> write) {
  Int headEnd = k.seal((first + (width - 1)) / width) * width;
  Int vectors = k.seal(last - k.min(headEnd, last)) / width;
  Int left = k.seal(vectors - k.thread());
  auto isReal = [&](int64_t round) {
    return k.less(k.constant(round * threads), left);
  };

  // Emitted here, these leave each later vector an immediate away.
  Piece own = {headEnd + k.thread() * width};
  k.advance(shared, matrices.type, own.index);
  if (matrices.lead)
    getAddress(*matrices.lead, own);

  int rounds = llvm::divideCeilSigned(maxVectors, threads);
  int together = waitsForLoads
                     ? std::min(maxElementsInFlight / width, maxPiecesInFlight)
                     : 1;
  for (int round = 0; round < rounds; round += together)
    k.when(isReal(round), [&] {
      SmallVector<Piece, 0> pieces;
      for (int64_t nth : llvm::seq(round, std::min(round + together, rounds))) {
        Int ahead = k.constant(nth * threads);
        if (nth > round)
          ahead = k.min(ahead, left - 1);
        read(pieces.emplace_back(getPiece(own.index + ahead * width, width)));
      }
      for (auto [nth, piece] : llvm::enumerate(pieces))
        k.when(nth == 0 ? Value() : isReal(round + static_cast<int>(nth)),
               [&] { write(piece); });
    });
  if (!hasScalars)
    return;

  // Threads take the head's elements, and then skip to the tail's.
  Int index = first + k.thread();
  index = k.select(k.less(index, headEnd), index, index + vectors * width);
  k.when(k.less(index, last), [&] {
    Piece piece = getPiece(index, 1);
    read(piece);
    write(piece);
  });
}

Value Run::getAddress(const Access &access, const Piece &piece) {
  return k.advance(values.getAddress(access, values.getOrigin()),
                   access.getElementType(), origin + piece.index);
}

int64_t Run::getAlignment(const Access &access, const Piece &piece) const {
  int64_t elements = &access == matrices.lead ? piece.count
                     : isSkewed               ? 1
                                              : getGrain(access, piece.count);
  return std::min<int64_t>(elements * access.getElementBytes(),
                           k.getTarget().vectorBytes);
}

int64_t Run::getSharedAlignment(const Piece &piece) const {
  return std::min(piece.count * matrices.getBytes(), k.getTarget().vectorBytes);
}

void Run::prefetch(ArrayRef<NodeId> roots, const Piece &piece) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getLoads(roots)) {
    const Access &access = fusion.nodes[id].access;
    if (!matrices.isFlat(fusion, access))
      continue;
    Values lanes =
        k.loadLanes(access.getElementType(), piece.count,
                    getAddress(access, piece), getAlignment(access, piece));
    for (auto [point, lane] : llvm::zip_equal(piece.points, lanes))
      values.supply(id, point, lane);
  }
  for (const Point &point : piece.points)
    values.prefetch(roots, point);
}

void Run::fill() {
  auto isCopied = [&](const Piece &piece) {
    return matrices.isAsync && piece.count == width;
  };
  auto read = [&](const Piece &piece) {
    if (!isCopied(piece))
      prefetch(matrices.node, piece);
  };
  forEachPiece(!matrices.isAsync, read, [&](const Piece &piece) {
    Value destination = k.advance(shared, matrices.type, piece.index);
    if (isCopied(piece))
      return copyAsync(k, getAddress(*matrices.lead, piece), destination,
                       k.getTarget().vectorBytes);
    Decoder decoder(values, matrices.node, matrices.type);
    k.storeLanes(decoder.decode(piece.points), destination,
                 getSharedAlignment(piece));
  });
}

void Run::drain() {
  const Fusion &fusion = values.getFusion();
  SmallVector<NodeId> stored = fusion.getStoredNodes(Per::Output);
  auto read = [&](const Piece &piece) {
    prefetch(stored, piece);
    Values totals = k.loadLanes(matrices.type, piece.count,
                                k.advance(shared, matrices.type, piece.index),
                                getSharedAlignment(piece));
    for (auto [point, total] : llvm::zip_equal(piece.points, totals))
      values.supply(matrices.node, point, total);
  };
  forEachPiece(!fusion.getLoads(stored).empty(), read, [&](const Piece &piece) {
    for (const Store &store : fusion.stores) {
      Values lanes = llvm::map_to_vector(piece.points, [&](const Point &point) {
        return values.at(store.value, point);
      });
      if (matrices.isFlat(fusion, store.access)) {
        k.storeLanes(lanes, getAddress(store.access, piece),
                     getAlignment(store.access, piece));
        continue;
      }
      for (auto [point, lane] : llvm::zip_equal(piece.points, lanes))
        values.write(Write{&store.access, point, {}, {lane}});
    }
  });
}
