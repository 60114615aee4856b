//===- Row.cpp - Checking and counting #tenon.row -------------------------===//

#include "Generators/Row/Row.h"

#include "Emit/BlockReduce.h"
#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

Teams RowGenerator::formTeams(Schedule s) const {
  Teams teams = Teams::ofNeighbours(s.getThreads(), s.getLanes());
  if (fusion.isOrdered())
    teams.crew = teams.countInSubgroup(target);
  return teams;
}

bool RowGenerator::verify(Verifier &check, Schedule s) const {
  Walk walk = {s.getThreads(), s.getLanes(), s.getUnroll(), s.getSplits(),
               s.getBlocks()};
  if (!check.hasReduction("row"))
    return false;
  if (!hasTeams(check, walk, s.getColumns()))
    return false;
  int teams = s.getThreads() / s.getLanes();
  int slots = s.getRows() * (stream.column ? s.getColumns() : 1);
  return check.isInRange("rows", s.getRows(), 16) &&
         check.isInRange("occupancy", s.getOccupancy(),
                         target.threadsPerUnit / s.getThreads()) &&
         check.isVector(s.getVector(), stream, stream.reduced.back(),
                        s.getPeel()) &&
         keepsOrder(check, walk, formTeams(s), {s.getVector(), s.getPeel()}) &&
         canCombine(check, walk, s.getCombine(), teams, slots) &&
         check.require(
             !s.getEarlyExit() ||
                 (fusion.stages.front().isVote() && !fusion.isChained() &&
                  teams * slots == 1 && s.getCombine() != Combine::Cluster &&
                  (s.getSplits() == 1 || s.getCombine() == Combine::Vote)),
             "early_exit needs an `or` or `and` of i1, one output per "
             "block, and any splits to combine by vote") &&
         check.require(s.getCombine() != Combine::Cluster ||
                           (teams == 1 && s.getSplits() > 1),
                       "combine = cluster needs splits, and lanes = threads") &&
         check.require(!fusion.isChained() || s.getSplits() == 1 ||
                           s.getCombine() == Combine::Cluster,
                       "splits of chained reductions need combine = cluster");
}

Resources RowGenerator::count(Schedule s, Pick pick) const {
  return counter.count(stream, pick, [&] { return deal(s, pick); });
}

Shares RowGenerator::deal(Schedule s, Pick pick) const {
  Dealer shares(fusion, target, stream, pick, s.getThreads());
  AxisId inner = stream.reduced.back();
  shares.members = s.getLanes();
  shares.slots = s.getRows();
  shares.crew = formTeams(s).crew;
  int64_t abreast = fusion.isOrdered() ? shares.crew : shares.members;
  shares.own = {{inner, s.getVector()},
                {inner, s.getUnroll(), abreast * s.getVector()}};
  if (s.getPeel()) {
    shares.boundary = s.getVector() * stream.lead->getElementBytes();
    shares.ends = 2.0 * s.getVector() / shares.members;
  }

  int busy = std::min(shares.members, target.subgroupSize);
  int idle = target.subgroupSize / busy;
  shares.spread(busy, stream.reduced, s.getVector());
  if (stream.column)
    idle = shares.spread(idle, *stream.column, s.getColumns());
  shares.sweep(s,
               shares.dealRows(stream.parallel, s.getRows(), s.getRows(), idle),
               shares.measure(stream.reduced) / s.getVector(),
               shares.threads / shares.members);
  return std::move(shares);
}

uint64_t RowGenerator::getLargestIndex(Schedule s) const {
  return countPartials(s.getSplits());
}

Neighbours RowGenerator::listNeighbours(Schedule s) const {
  if (s.getEarlyExit())
    return {};
  return varyEach(s, s.getThreads(), s.getLanes(), s.getVector(), s.getUnroll(),
                  s.getRows(), s.getColumns(), s.getPeel(), s.getSplits(),
                  s.getCombine(), s.getEarlyExit(), s.getOccupancy(),
                  s.getBlocks());
}
