//===- Product.cpp - Which generator runs a product -----------------------===//
//
// The best tile changes dozens of times as the rows of a product grow, and each
// is a kernel to compile. So a `?` is searched only at two *anchors* in each
// octave: its end, which is the commonest size, and its start, where the tiles
// that suit a power of two need another wave. A size in between takes the best
// of what the anchors around it chose. The octave's middle is searched too, but
// its schedule has to be clearly better to be worth a kernel.
//
//   rows       ... 1024 | 1025 ... 1536 ... 2048 | 2049 ...
//   searched       *      *        (*)      *      *
//
//===----------------------------------------------------------------------===//

#include "Schedule/Matrix/Product.h"

#include "Schedule/Model.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr double never = std::numeric_limits<double>::infinity();
constexpr double worthAKernel = 1.1;

SmallVector<Proposal> tenon::listProposals(const Fusion &fusion,
                                           const Target &target,
                                           bool skipLosers) {
  SmallVector<Proposal> proposals;
  double toBeat = never;
  auto add = [&](std::optional<Proposal> proposal) {
    if (!proposal)
      return;
    proposals.push_back(*proposal);
    if (skipLosers)
      toBeat = std::min(toBeat, proposal->nanoseconds);
  };
  add(proposeBatch(fusion, target));
  add(proposeWarpgroup(fusion, target));
  add(proposeSkinny(fusion, target));
  add(proposeMma(fusion, target, toBeat));
  add(proposeTile(fusion, target, toBeat));
  return proposals;
}

static Proposal search(const Fusion &fusion, const Target &target) {
  Proposal best = {nullptr, never};
  for (const Proposal &next :
       listProposals(fusion, target, /*skipLosers=*/true))
    if (next.nanoseconds < best.nanoseconds)
      best = next;
  return best;
}

/// The time of a schedule that was chosen for another size.
static double timeBorrowed(const Fusion &fusion, const Target &target,
                           Attribute schedule, Pick pick) {
  if (!schedule)
    return never;
  Verifier check(fusion, target);
  return TypeSwitch<Attribute, double>(schedule)
      .Case<TileScheduleAttr, MmaScheduleAttr, WarpgroupScheduleAttr>(
          [&](auto typed) {
            return verifyProduct(check, typed)
                       ? timeProduct(fusion, target, typed, pick)
                       : never;
          })
      .Default(never);
}

namespace {
struct Anchor {
  Size size;
  bool isOptional = false;
};
} // namespace

/// The anchors for a side of `size`. There are none if it is a constant, or is
/// known so loosely that its octave has few classes anyway.
static SmallVector<Anchor> listAnchors(const Size &size) {
  constexpr int64_t firstOctave = 128, lastOctave = int64_t{1} << 30;
  if (size.isConstant() || size.max() > lastOctave)
    return {};
  auto end = static_cast<int64_t>(llvm::PowerOf2Ceil(size.max()));
  if (end < firstOctave || size.max() - size.min() >= end / 4)
    return {};

  // They keep the divisor, which decides how wide a vector can be.
  int64_t divisor = std::gcd(size.getFactor(), 16);
  auto getWidth = [](int64_t last) {
    return std::max<int64_t>(llvm::PowerOf2Ceil(last) / 64, 32);
  };
  auto upTo = [&](int64_t last) {
    return Size(divisor) * Symbol{.min = (last - getWidth(last)) / divisor + 1,
                                  .max = last / divisor};
  };
  SmallVector<Anchor> anchors;
  for (int64_t octave : {end, end / 2, end * 2})
    for (int64_t last : {octave, octave / 2 + getWidth(octave)}) {
      if (last == size.max())
        return {{upTo(last)}};
      if (octave >= firstOctave)
        anchors.push_back({upTo(last)});
    }
  anchors.push_back({upTo(end / 4 * 3), /*isOptional=*/true});
  return anchors;
}

static Proposal chooseByAnchors(const Fusion &fusion, const Target &target,
                                AxisId axis) {
  Proposal best = {nullptr, never};
  Fusion anchored = fusion;
  for (const Anchor &anchor : listAnchors(fusion.space.getSize(axis))) {
    anchored.space.resize(axis, anchor.size);
    Attribute schedule = search(anchored, target).schedule;
    // A split brings a second kernel.
    if (anchor.isOptional && schedule && getSplits(schedule) > 1)
      continue;
    if (double time =
            (anchor.isOptional ? worthAKernel : 1) *
            timeBorrowed(fusion, target, schedule, std::mem_fn(&Size::max));
        time < best.nanoseconds)
      best = {schedule, time};
  }
  return {best.schedule,
          timeBorrowed(fusion, target, best.schedule, getTypical)};
}

std::optional<Proposal> tenon::chooseProduct(const Fusion &fusion,
                                             const Target &target) {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  if (reductions.empty() || fusion.isChained() ||
      !llvm::all_of(reductions, std::mem_fn(&Reduction::isContraction)))
    return {};
  ProductAxes axes(fusion, *reductions.front());
  if (axes.m.empty() || axes.n.empty())
    return {};

  // If both sides are a `?`, the columns are more likely to be a weight's.
  ArrayRef<AxisId> varying =
      fusion.space.getSize(axes.m).isConstant() ? axes.n : axes.m;
  Proposal best = {};
  if (varying.size() == 1 && isLoneProduct(fusion))
    best = chooseByAnchors(fusion, target, varying.front());
  if (!best.schedule)
    best = search(fusion, target);
  return best.schedule ? std::optional(best) : std::nullopt;
}
