//===- Staging.cpp - Keys that a block's subgroups share ------------------===//

#include "Generators/Attention/Staging.h"

#include <bitset>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

constexpr int stages = 2;

/// The elements from one line to the next: `width`, and the least padding with
/// which the lanes that `read` together meet in the fewest banks.
static int choosePitch(const Share &share, const Part &read, int width) {
  constexpr int banks = 32, bankBytes = 4;
  int bytes = getByteSize(share.problem.type);
  int together =
      banks * bankBytes / std::max(read.along.run * bytes, bankBytes);
  auto countBanks = [&](int pitch) {
    std::bitset<banks> used;
    for (int lane : llvm::seq(together)) {
      int element = read.lines.locate(lane) * pitch + read.along.locate(lane);
      used.set(element * bytes / bankBytes % banks);
    }
    return used.count();
  };
  int best = width;
  for (int pitch = width; (pitch - width) * bytes < banks * bankBytes;
       pitch += share.engine.vector)
    if (countBanks(pitch) > countBanks(best))
      best = pitch;
  return best;
}

int attention::countStagingBytes(const Share &share) {
  const Tile &tile = share.tile;
  int pitches =
      choosePitch(share, tile.ofKeys(), tile.paddedDepth) +
      choosePitch(share, tile.ofValues(), share.schedule.getColumns());
  return stages * share.schedule.getKeys() * pitches *
             getByteSize(share.problem.type) +
         static_cast<int>(llvm::alignTo(share.subgroups * 4, 16));
}

/// Neighbouring threads take neighbouring vectors of a line, and then lines.
static Part dealToThreads(const Share &share, int width) {
  int vector = share.engine.vector, threads = share.schedule.getThreads();
  int near = std::gcd(width / vector, threads);
  int far = std::min(threads / near, share.schedule.getKeys());
  Part part;
  part.along.run = vector;
  for (int step = 1; step < near * far; step *= 2) {
    part.along.laneSteps.push_back(step < near ? step * vector : 0);
    part.lines.laneSteps.push_back(step / near);
  }
  for (int first = 0; first < width; first += near * vector)
    llvm::append_range(part.along.offsets, llvm::seq(first, first + vector));
  for (int line = 0; line < share.schedule.getKeys(); line += far)
    part.lines.offsets.push_back(line);
  return part;
}

StagedFeed::Slabs::Slabs(const Station &at, Part part, int width)
    : read(std::move(part)), written(dealToThreads(at.share, width)),
      pitch(choosePitch(at.share, read, width)),
      memory(at.k.allocateShared(stages * at.share.schedule.getKeys() * pitch *
                                 getByteSize(at.share.problem.type))) {}

StagedFeed::StagedFeed(const Station &at)
    : at(at), k(at.k),
      ofKeys(at, at.share.tile.ofKeys(), at.share.tile.paddedDepth),
      ofValues(at, at.share.tile.ofValues(), at.share.schedule.getColumns()),
      needs(k.allocateShared(at.share.subgroups * 4)) {}

Value StagedFeed::unite(Value bits) {
  int lanes = k.getTarget().subgroupSize;
  k.when(k.equal(k.thread() % lanes, 0),
         [&] { k.store(bits, needs, k.thread() / lanes); });
  k.barrier();
  int count = at.share.subgroups;
  for (Value theirs : k.loadLanes(bits.getType(), count, needs,
                                  int64_t{4} * std::min(count, 4)))
    bits = arith::OrIOp::create(k, bits, theirs);
  return bits;
}

Value StagedFeed::getAddress(const Slabs &slabs, Int stage, const Part &part,
                             int line, int nth) {
  Type type = at.share.problem.type;
  Value own =
      k.advance(slabs.memory, type,
                part.lines.locate(k) * slabs.pitch + part.along.locate(k));
  return k.advance(
      own, type,
      (stage * at.share.schedule.getKeys() + part.lines.offsets[line]) *
              slabs.pitch +
          part.along.offsets[nth]);
}

void StagedFeed::fetch(const Span &keys) {
  bool isStreamed = at.share.schedule.getStream();
  Reading::ofKeys(at, keys, ofKeys.written).fetch(isStreamed);
  Reading::ofValues(at, keys, ofValues.written).fetch(isStreamed);
}

void StagedFeed::stash(const Span &keys, Int stage) {
  store(ofKeys, Reading::ofKeys(at, keys, ofKeys.written).take(), stage);
  store(ofValues, Reading::ofValues(at, keys, ofValues.written).take(), stage);
}

void StagedFeed::store(const Slabs &slabs, const Held &held, Int stage) {
  const Part &part = slabs.written;
  int run = part.along.run, busy = 1 << part.lines.laneSteps.size();
  Value isBusy = busy < at.share.schedule.getThreads()
                     ? k.less(k.thread(), k.constant(busy))
                     : Value();
  k.when(isBusy, [&] {
    for (int line : llvm::seq(part.lines.size()))
      for (int nth = 0; nth < part.along.size(); nth += run)
        k.storeLanes(ArrayRef(held[line]).slice(nth, run),
                     getAddress(slabs, stage, part, line, nth),
                     k.getTarget().vectorBytes);
  });
}

Held StagedFeed::load(const Slabs &slabs, ArrayRef<Value> areLive) {
  const Part &part = slabs.read;
  Type type = at.share.problem.type;
  int run = part.along.run;
  Held held(part.lines.size());
  for (int line : llvm::seq(part.lines.size()))
    for (int nth = 0; nth < part.along.size(); nth += run) {
      Value address = getAddress(slabs, current, part, line, nth);
      Values loaded =
          k.loadLanes(type, run, address, int64_t{run} * getByteSize(type));
      held[line].append(
          keepIf(k, areLive.empty() ? Value() : areLive[line], loaded));
    }
  return held;
}
