//===- Walk.cpp - A subgroup's way through its keys -----------------------===//
//
// No two slices share a key, so their loop has no barrier. Where a block has
// one slice, its subgroups visit the tiles together.
//
//===----------------------------------------------------------------------===//

#include "Generators/Attention/Walk.h"

#include "Cost/Model.h"
#include "Generators/Attention/Route.h"
#include "Generators/Attention/Staging.h"
#include "Generators/Attention/Step.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;
using arith::CmpIPredicate;

namespace {

/// What the loops carry.
struct Progress {
  Values flatten() const;
  /// One of the same form.
  Progress with(ValueRange values) const;

  Mixtures open;   ///< Of the strand at hand, or else of all tiles so far.
  Mixtures closed; ///< Of the strands before, if the subgroup folds them.
  Value strand;    ///< Which is open, if there are others.
  Value stage;     ///< Of the tile at hand, if it is staged.
};

class Walk {
public:
  Walk(const Station &at, const Route &route, Feed &feed, Deposit deposit)
      : at(at), k(at.k), share(at.share), route(route), step(at, feed),
        deposit(deposit) {}

  Progress start();
  Progress visitAll(const Progress &before);
  Progress visitLive(const Progress &before);
  Progress visitTogether(const Progress &before, StagedFeed &feed);
  void finish(Progress progress);

private:
  using Body = function_ref<Progress(const Progress &)>;
  using Visitor = function_ref<Progress(Int, const Progress &)>;

  Progress when(Value condition, const Progress &before, Body body);
  Progress loop(Int stride, const Progress &before, Visitor body);
  Progress whileAnyBit(Value bits, const Progress &before,
                       function_ref<Progress(Value, const Progress &)> body);
  Int locate(Int from, Value bits);

  void close(Progress &progress, Int strand, const Mixtures &open);
  Progress add(Int tile, Progress progress, bool isPlain);
  Progress visit(Int tile, Progress progress, Value isMasked = {});

  const Station &at;
  KernelBuilder &k;
  const Share &share;
  const Route &route;
  Step step;
  Deposit deposit;
};

} // namespace

//===----------------------------------------------------------------------===//
// Control
//===----------------------------------------------------------------------===//

Values Progress::flatten() const {
  Values values = Mixture::flatten(open);
  values.append(Mixture::flatten(closed));
  for (Value index : {strand, stage})
    if (index)
      values.push_back(index);
  return values;
}

Progress Progress::with(ValueRange values) const {
  Progress other = *this;
  for (Value *index : {&other.stage, &other.strand})
    if (*index)
      *index = std::exchange(values, values.drop_back()).back();
  for (Mixture &row : llvm::concat<Mixture>(other.open, other.closed))
    values = row.assign(values);
  return other;
}

Progress Walk::when(Value condition, const Progress &before, Body body) {
  return before.with(k.when(condition, before.flatten(),
                            [&] { return body(before).flatten(); }));
}

Progress Walk::loop(Int stride, const Progress &before, Visitor body) {
  return before.with(k.loop(route.begin, route.end, stride, before.flatten(),
                            [&](Int position, ValueRange now) {
                              return body(position, before.with(now)).flatten();
                            }));
}

static Value isAny(KernelBuilder &k, Value bits) {
  return k.compare(CmpIPredicate::ne, bits, 0);
}

static Value negate(KernelBuilder &k, Value test) {
  return k.compare(CmpIPredicate::eq, test, 0);
}

static Value dropLowest(KernelBuilder &k, Value bits) {
  Value below = arith::SubIOp::create(k, bits, k.integer(bits.getType(), 1));
  return arith::AndIOp::create(k, bits, below);
}

/// Whether `others`, if there are any, have the lowest of `bits`.
static Value hasLowest(KernelBuilder &k, Value others, Value bits) {
  if (!others)
    return {};
  Value lowest = arith::XOrIOp::create(k, bits, dropLowest(k, bits));
  return isAny(k, arith::AndIOp::create(k, others, lowest));
}

/// `body` gets the bits that are left, and deals with the lowest.
Progress
Walk::whileAnyBit(Value bits, const Progress &before,
                  function_ref<Progress(Value, const Progress &)> body) {
  Values state = before.flatten();
  state.push_back(bits);
  state = k.loopWhile(
      state, [&](ValueRange now) { return isAny(k, now.back()); },
      [&](ValueRange now) {
        Values next = body(now.back(), before.with(now.drop_back())).flatten();
        next.push_back(dropLowest(k, now.back()));
        return next;
      });
  return before.with(ValueRange(state).drop_back());
}

/// The tile of the lowest of `bits`, which are of a survey `from` a position.
Int Walk::locate(Int from, Value bits) {
  if (route.countSurveyed() == 1)
    return route.getTile(from);
  Value nth = LLVM::CountTrailingZerosOp::create(k, bits.getType(), bits,
                                                 /*is_zero_poison=*/true);
  return route.getTile(from + k.toInt(nth) * route.stride);
}

//===----------------------------------------------------------------------===//
// Strands
//===----------------------------------------------------------------------===//

Progress Walk::start() {
  Progress progress;
  bool hasOne = share.countOwnStrands() == 1;
  if (hasOne || share.winds())
    progress.open = step.getEmpty();
  if (hasOne)
    return progress;
  Int first = route.getFirstTile();
  if (share.winds())
    progress.strand = k.emit(first);
  // It may visit no tile of a strand.
  if (share.leavesStrands())
    k.loop(first, k.constant(share.countStrands()),
           k.constant(share.countWalkers()),
           [&](Int strand) { deposit(strand, step.getEmpty()); });
  else
    progress.closed = step.getEmpty();
  return progress;
}

void Walk::close(Progress &progress, Int strand, const Mixtures &open) {
  Mixtures rows = step.close(open);
  if (share.leavesStrands())
    deposit(strand, rows);
  for (auto [whole, part] : llvm::zip(progress.closed, rows))
    whole = Mixture::fold(k, {whole, part});
}

void Walk::finish(Progress progress) {
  if (share.countOwnStrands() == 1)
    return deposit(share.leavesStrands() ? route.getFirstTile() : at.slice,
                   step.close(progress.open));
  if (progress.strand)
    close(progress, k.toInt(progress.strand), progress.open);
  if (!share.leavesStrands())
    deposit(at.slice, progress.closed);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

Progress Walk::add(Int tile, Progress progress, bool isPlain) {
  // Each strand may be a single tile.
  if (progress.open.empty()) {
    close(progress, tile, step.run(tile, {}, isPlain));
    return progress;
  }
  auto goOn = [&](Progress now) {
    now.open = step.run(tile, now.open, isPlain);
    return now;
  };
  if (!progress.strand)
    return goOn(progress);

  Value strand = k.emit(tile % maxStrands);
  Value isNew =
      arith::CmpIOp::create(k, CmpIPredicate::ne, strand, progress.strand);
  // In a prefill, most tiles are plain and the first of their strand. Those
  // have code of their own, in which the fold hides the first product.
  bool isSpecial = share.isStaged && (isPlain || !route.mayHide());
  progress = when(isNew, progress, [&](Progress now) {
    close(now, k.toInt(now.strand), now.open);
    now.open = isSpecial ? step.run(tile, {}, isPlain) : step.getEmpty();
    return now;
  });
  progress.strand = strand;
  return when(isSpecial ? negate(k, isNew) : Value(), progress, goOn);
}

/// If it is known whether the tile `isMasked`, a plain one takes less code.
Progress Walk::visit(Int tile, Progress progress, Value isMasked) {
  if (isMasked)
    progress = when(negate(k, isMasked), progress, [&](const Progress &now) {
      return add(tile, now, /*isPlain=*/true);
    });
  return when(isMasked, progress, [&](const Progress &now) {
    return add(tile, now, /*isPlain=*/false);
  });
}

Progress Walk::visitAll(const Progress &before) {
  return loop(route.stride, before, [&](Int position, const Progress &now) {
    return when(route.hasTile(position), now, [&](const Progress &same) {
      return visit(route.getTile(position), same);
    });
  });
}

Progress Walk::visitLive(const Progress &before) {
  Int stride = route.stride * route.countSurveyed();
  return loop(stride, before, [&](Int from, const Progress &first) {
    Survey survey = route.survey(from);
    return whileAnyBit(survey.haveLive, first,
                       [&](Value left, const Progress &now) {
                         return visit(locate(from, left), now,
                                      hasLowest(k, survey.haveMasked, left));
                       });
  });
}

/// The block stages each tile that is live for any of its subgroups.
Progress Walk::visitTogether(const Progress &before, StagedFeed &feed) {
  Int stride = route.stride * route.countSurveyed();
  return loop(stride, before, [&](Int from, Progress first) {
    Survey survey = route.survey(from);
    Value needed =
        share.problem.mask ? feed.unite(survey.haveLive) : survey.haveLive;
    k.when(isAny(k, needed), [&] {
      Span keys = at.getKeys(locate(from, needed));
      feed.fetch(keys);
      feed.stash(keys, k.constant(0));
    });
    k.barrier();

    first.stage = k.emit(k.constant(0));
    Progress last = whileAnyBit(needed, first, [&](Value left, Progress now) {
      // The last is loaded again, which takes no branch.
      Value later = dropLowest(k, left);
      Span next =
          at.getKeys(locate(from, k.select(isAny(k, later), later, left)));
      feed.fetch(next);
      Int stage = k.toInt(now.stage), other = k.seal(k.constant(1) - stage);
      feed.turnTo(stage);
      Value isOwn =
          share.problem.mask ? hasLowest(k, survey.haveLive, left) : Value();
      now = when(isOwn, now, [&](const Progress &same) {
        return visit(locate(from, left), same,
                     hasLowest(k, survey.haveMasked, left));
      });
      feed.stash(next, other);
      k.barrier();
      now.stage = k.emit(other);
      return now;
    });
    last.stage = {};
    return last;
  });
}

//===----------------------------------------------------------------------===//
// Which way
//===----------------------------------------------------------------------===//

/// Those of a head that its subgroups have in their first tiles.
static int64_t countFirstKeys(const Share &share) {
  int64_t splits =
      Splits::of(share.schedule).allow(countBlocks(share, model::getLargest));
  return std::min(share.problem.length.size.max(),
                  splits * share.schedule.getSlices() *
                      share.schedule.getKeys());
}

/// A small launch is a few trips to memory, one after another. So its first
/// tiles come to L2 while the mask is looked at. Without one, that only delays.
static bool startsEarly(const Share &share, const Target &target) {
  constexpr int shareOfCache = 12;
  const Problem &problem = share.problem;
  int64_t each = problem.countKeyBytes();
  return problem.mask && target.hasDependentLaunch &&
         problem.batch.size.max() <=
             target.cacheBytes / shareOfCache / (countFirstKeys(share) * each);
}

/// If that was all of them, to look at the mask first would only add a trip.
/// But the indices of masked keys must not be checked.
static bool hasAllAtHand(const Share &share, const Target &target) {
  const Problem &problem = share.problem;
  auto isChecked = [&](NodeId id) {
    return problem.fusion.nodes[id].kind == Node::Kind::Checked;
  };
  return startsEarly(share, target) &&
         countFirstKeys(share) == problem.length.size.max() &&
         llvm::none_of(problem.fusion.getNeeded(
                           {problem.keys, problem.values, problem.scores}),
                       isChecked);
}

void attention::walkKeys(const Station &at, Deposit deposit) {
  KernelBuilder &k = at.k;
  const Share &share = at.share;
  Route route(at);
  DirectFeed direct(at);
  if (!share.isStaged && startsEarly(share, k.getTarget()))
    direct.announce(route.getKeysNear(route.getFirstTile()));
  // A block may write to another only once that has started.
  if (share.isCluster())
    k.clusterBarrier(/*relaxed=*/true);
  k.endPreamble();

  if (share.isStaged) {
    StagedFeed staged(at);
    Walk walk(at, route, staged, deposit);
    return walk.finish(walk.visitTogether(walk.start(), staged));
  }
  Walk walk(at, route, direct, deposit);
  bool skips = share.problem.mask && !hasAllAtHand(share, k.getTarget());
  Progress first = walk.start();
  walk.finish(skips ? walk.visitLive(first) : walk.visitAll(first));
}
