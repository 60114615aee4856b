//===- Column.cpp - Checking and counting #tenon.column -------------------===//

#include "Generators/Column/Column.h"

#include "Emit/BlockReduce.h"
#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Members need to take neighbouring rows only where those share cache lines.
Teams ColumnGenerator::formTeams(Schedule s) const {
  Teams teams = Teams::interleaved(s.getThreads(), s.getLanes());
  if (fusion.isOrdered() &&
      getDistance(fusion, *stream.lead, stream.reduced.back()) <
          target.cacheLineBytes / stream.lead->getElementBytes())
    teams.crew = teams.countInSubgroup(target);
  return teams;
}

bool ColumnGenerator::canPeel(Verifier &check, Schedule s) const {
  int bytes = stream.lead->getElementBytes();
  if (!check.isPowerOfTwo("vector", s.getVector(), target.vectorBytes / bytes,
                          2) ||
      !check.isPowerOfTwo("lanes", s.getLanes(), target.subgroupSize, 2))
    return false;
  int members = s.getThreads() / s.getLanes();
  int64_t rows = fusion.getReducedSize().min();
  int period = getAlignmentPeriod(fusion, *stream.lead, stream.reduced.back(),
                                  s.getVector() * bytes);
  return check.require(
             canOverhang(fusion, stream, s.getVector()),
             "peel needs evenly spaced, contiguous rows, of one tensor") &&
         check.require(members % period == 0,
                       "peel needs threads / lanes to be a multiple of " +
                           Twine(period) +
                           ", after which the alignment repeats") &&
         check.require(rows >= members + 2,
                       "peel needs two more rows than threads "
                       "/ lanes, but there may be only " +
                           Twine(rows));
}

bool ColumnGenerator::verify(Verifier &check, Schedule s) const {
  Walk walk = {s.getThreads(), s.getLanes(), s.getUnroll(), s.getSplits(),
               s.getBlocks()};
  if (!check.hasReduction("column"))
    return false;
  return hasTeams(check, walk, s.getColumns()) &&
         check.require(!fusion.isChained() &&
                           s.getCombine() != Combine::Cluster,
                       "column has neither chained reductions nor clusters") &&
         keepsOrder(check, walk, formTeams(s), {1, s.getPeel()}) &&
         (s.getPeel()
              ? canPeel(check, s)
              : check.isVector(s.getVector(), stream, stream.parallel.back(),
                               /*peel=*/false)) &&
         canCombine(check, walk, s.getCombine(), s.getLanes(),
                    s.getVector() * (stream.column ? s.getColumns() : 1));
}

Resources ColumnGenerator::count(Schedule s, Pick pick) const {
  return counter.count(stream, pick, [&] { return deal(s, pick); });
}

Shares ColumnGenerator::deal(Schedule s, Pick pick) const {
  Dealer shares(fusion, target, stream, pick, s.getThreads());
  AxisId inner = stream.parallel.back();
  ArrayRef<AxisId> outer = ArrayRef(stream.parallel).drop_back();
  shares.members = shares.threads / s.getLanes();
  shares.spacing = s.getLanes();
  shares.slots = s.getVector();
  shares.crew = formTeams(s).crew;
  int abreast = fusion.isOrdered() ? shares.crew : shares.members;
  shares.own = {{inner, s.getVector()},
                {stream.reduced.back(), s.getUnroll(), abreast}};
  int helpers = s.getPeel() ? 1 : 0;
  if (s.getPeel()) {
    shares.boundary = s.getVector() * stream.lead->getElementBytes();
    shares.ends = 2.0 * s.getVector() / shares.members;
  }

  int busy = std::min(s.getLanes(), target.subgroupSize);
  int idle = shares.spread(busy, inner, s.getVector());
  if (stream.column)
    idle = shares.spread(idle, *stream.column, s.getColumns());
  shares.spread(idle, outer);
  shares.spread(target.subgroupSize / busy, stream.reduced);
  int64_t perRow = ceilDiv(shares.measure(inner), s.getVector()) + helpers;
  shares.sweep(s, shares.measure(outer) * perRow - helpers,
               shares.measure(stream.reduced) - int64_t{2} * helpers,
               s.getLanes() - helpers);
  return std::move(shares);
}

uint64_t ColumnGenerator::getLargestIndex(Schedule s) const {
  return countPartials(s.getSplits());
}

Neighbours ColumnGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getThreads(), s.getLanes(), s.getVector(), s.getUnroll(),
                  s.getColumns(), s.getPeel(), s.getSplits(), s.getCombine(),
                  s.getBlocks());
}
