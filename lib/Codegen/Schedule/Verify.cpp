//===- Verify.cpp - What makes a schedule legal ---------------------------===//

#include "Schedule/Geometry.h"
#include "Schedule/Matrix/Product.h"
#include "Schedule/Schedule.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;

/// Bounds on what a thread unrolls, which keep compile times sane.
constexpr int maxVector = 16, maxUnroll = 32, maxOutputsPerThread = 128;

bool Verifier::isVector(int vector, const Stream &stream, AxisId axis,
                        bool peel) {
  if (!isPowerOfTwo("vector", vector, maxVector))
    return false;
  Size size = fusion.space.getSize(axis);
  if (!peel)
    return require(size.isMultipleOf(vector),
                   "vector = " + Twine(vector) +
                       " must divide its axis, which is only known to be a "
                       "multiple of " +
                       Twine(size.getFactor()));
  return require(canPeel(fusion, stream, axis),
                 "peel needs evenly spaced, contiguous rows") &&
         isPowerOfTwo("vector", vector,
                      target.vectorBytes / stream.lead->getElementBytes(), 2) &&
         require(size.min() >= int64_t{2} * vector,
                 "peel needs rows of at least " + Twine(2 * vector) +
                     " elements, but they may have " + Twine(size.min()));
}

namespace {

class StreamVerifier : public Verifier {
public:
  using Verifier::Verifier;

  bool verify(MapScheduleAttr s) {
    Stream stream = Stream::ofStores(fusion);
    Size length = fusion.getReducedSize();
    return require(length.isConstant() && length.max() <= maxUnrolledReduction,
                   "map needs a reduced size that is fixed and at most " +
                       Twine(maxUnrolledReduction)) &&
           isBlockSize(s.getThreads()) && isInRange("rows", s.getRows(), 64) &&
           isInRange("unroll", s.getUnroll(), 16) &&
           require(s.getRows() % s.getUnroll() == 0 ||
                       (s.getRows() == 1 && s.getPeel() == 0),
                   "unroll must divide rows") &&
           (s.getPeel() == 0 ||
            isPowerOfTwo("peel", s.getPeel(), target.cacheLineBytes,
                         s.getVector() * stream.lead->getElementBytes())) &&
           isVector(s.getVector(), stream, stream.parallel.back(), s.getPeel());
  }

  bool verify(RowScheduleAttr s) {
    if (!hasReduction("row"))
      return false;
    Stream stream = Stream::ofReduction(fusion);
    if (!hasTeams(s))
      return false;
    int teams = s.getThreads() / s.getLanes();
    int slots = s.getRows() * (stream.column ? s.getColumns() : 1);
    return isInRange("rows", s.getRows(), 16) &&
           isInRange("occupancy", s.getOccupancy(),
                     target.threadsPerUnit / s.getThreads()) &&
           isVector(s.getVector(), stream, stream.reduced.back(),
                    s.getPeel()) &&
           canCombine(s, teams, slots) &&
           require(
               !s.getEarlyExit() ||
                   (fusion.stages.front().isVote() && !fusion.isChained() &&
                    teams * slots == 1 && s.getCombine() != Combine::Cluster &&
                    (s.getSplits() == 1 || s.getCombine() == Combine::Vote)),
               "early_exit needs an `or` or `and` of i1, one output per "
               "block, and any splits to combine by vote") &&
           require(s.getCombine() != Combine::Cluster ||
                       (teams == 1 && s.getSplits() > 1),
                   "combine = cluster needs splits, and lanes = threads") &&
           require(!fusion.isChained() || s.getSplits() == 1 ||
                       s.getCombine() == Combine::Cluster,
                   "splits of chained reductions need combine = cluster");
  }

  bool verify(ColumnScheduleAttr s) {
    if (!hasReduction("column"))
      return false;
    Stream stream = Stream::ofReduction(fusion);
    return hasTeams(s) &&
           require(!fusion.isChained() && s.getCombine() != Combine::Cluster,
                   "column has neither chained reductions nor clusters") &&
           (s.getPeel() ? canPeelColumns(s, stream)
                        : isVector(s.getVector(), stream,
                                   stream.parallel.back(), /*peel=*/false)) &&
           canCombine(s, s.getLanes(),
                      s.getVector() * (stream.column ? s.getColumns() : 1));
  }

private:
  bool canPeelColumns(ColumnScheduleAttr s, const Stream &stream) {
    int bytes = stream.lead->getElementBytes();
    if (!isPowerOfTwo("vector", s.getVector(), target.vectorBytes / bytes, 2) ||
        !isPowerOfTwo("lanes", s.getLanes(), target.subgroupSize, 2))
      return false;
    int members = s.getThreads() / s.getLanes();
    int64_t rows = fusion.getReducedSize().min();
    int period = getAlignmentPeriod(fusion, *stream.lead, stream.reduced.back(),
                                    s.getVector() * bytes);
    return require(
               canOverhang(fusion, stream, s.getVector()),
               "peel needs evenly spaced, contiguous rows, of one tensor") &&
           require(members % period == 0,
                   "peel needs threads / lanes to be a multiple of " +
                       Twine(period) + ", after which the alignment repeats") &&
           require(rows >= members + 2, "peel needs two more rows than threads "
                                        "/ lanes, but there may be only " +
                                            Twine(rows));
  }

  template <typename Schedule>
  bool hasTeams(Schedule s) {
    return isBlockSize(s.getThreads()) &&
           isPowerOfTwo("lanes", s.getLanes(), s.getThreads()) &&
           isInRange("unroll", s.getUnroll(), maxUnroll) &&
           isInRange("columns", s.getColumns(), 16) &&
           isInRange("splits", s.getSplits(), maxSplits);
  }

  /// The block holds `teams` groups of `slots` outputs.
  template <typename Schedule>
  bool canCombine(Schedule s, int teams, int slots) {
    const Stage &stage = fusion.stages.back();
    int outputs = teams * slots;
    int copies =
        std::min(s.getThreads() / teams, s.getThreads() / target.subgroupSize);
    if (!isInRange("outputs per thread", slots, maxOutputsPerThread) ||
        !fitsSharedMemory("threads and their outputs",
                          copies * outputs * stage.countPartialBytes() *
                              (teams < s.getThreads())))
      return false;

    switch (s.getCombine()) {
    case Combine::Fenced:
      return true;
    case Combine::Tagged:
      return require(outputs * s.getSplits() * stage.countPartialWords() <=
                         maxTaggedWords * s.getThreads(),
                     "combine = tagged allows at most " +
                         Twine(maxTaggedWords) +
                         " words of partial results per thread");
    case Combine::Vote:
      return require(stage.isVote() && outputs == 1,
                     "combine = vote needs an `or` or `and` of i1, and one "
                     "output per block");
    case Combine::Cluster:
      return isPowerOfTwo("splits of a cluster", s.getSplits(),
                          target.maxClusterBlocks);
    }
    llvm_unreachable("unknown way to combine");
  }
};

} // namespace

static bool verify(StreamVerifier check, Attribute schedule) {
  return TypeSwitch<Attribute, bool>(schedule)
      .Case<MapScheduleAttr, RowScheduleAttr, ColumnScheduleAttr>(
          [&](auto s) { return check.verify(s); })
      .Case<TileScheduleAttr, MmaScheduleAttr, SkinnyScheduleAttr,
            WarpgroupScheduleAttr, BatchScheduleAttr>(
          [&](auto s) { return verifyProduct(check, s); })
      .Default(
          [&](Attribute) { return check.require(false, "it is no schedule"); });
}

LogicalResult tenon::verifySchedule(Attribute schedule, const Fusion &fusion,
                                    const Target &target, Location loc) {
  auto emitError = [&] {
    return mlir::emitError(loc) << "illegal schedule " << schedule << ": ";
  };
  return success(verify({fusion, target, emitError}, schedule));
}

bool tenon::isLegal(Attribute schedule, const Fusion &fusion,
                    const Target &target) {
  return verify({fusion, target}, schedule);
}

int tenon::getSplits(Attribute schedule) {
  return TypeSwitch<Attribute, int>(schedule)
      .Case<RowScheduleAttr, ColumnScheduleAttr, TileScheduleAttr,
            MmaScheduleAttr, SkinnyScheduleAttr, WarpgroupScheduleAttr>(
          [](auto typed) { return typed.getSplits(); })
      .Default(1);
}
