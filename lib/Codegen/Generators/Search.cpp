//===- Search.cpp - Which generator runs a kernel, and how ----------------===//
//
// Each generator offers its candidates, and the one that should be fastest
// wins. Of a `?` only a range is known, so a candidate is timed at two sizes of
// it.
//
// The best tile changes dozens of times as the rows of a product grow, and each
// is a kernel to compile. So a `?` is searched only at two *anchors* in each
// octave: its end, which is the commonest size, and its start, where the tiles
// that suit a power of two need another wave. A size in between takes the best
// of what the anchors around it chose. The next quarter of the octave is
// searched too, but its schedule has to be clearly better to be worth a kernel.
//
//   rows       ... 1024 | 1025 ... 1280 ... 1536 ... 1792 ... 2048 | 2049 ...
//   searched       *      *        (*)      (*)      (*)      *      *
//
//===----------------------------------------------------------------------===//

#include "Generators/Search.h"

#include "Generators/Stream/StreamGenerator.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr double never = std::numeric_limits<double>::infinity();
/// A generator offers its plainer candidates first. A later one must gain this.
constexpr double worthwhile = 1.006;

namespace {

struct Choice {
  void improve(const Choice &other) {
    if (other.nanoseconds < nanoseconds)
      *this = other;
  }

  Attribute schedule;
  double nanoseconds = never;
};

/// The search among the schedules of one generator.
class Round final : public Search {
public:
  Round(const Family &family, const Fusion &fusion, const Target &target,
        const Choice &rival)
      : generator(family.make(fusion, target)), check(fusion, target),
        prices(getPrices(target)), rival(rival) {}

  Choice run() {
    generator->listCandidates(*this);
    return best;
  }

  double offer(Attribute schedule, double bias) override {
    if (observe)
      observe(schedule);
    double lesser = time(generator->count(schedule, getLesser), prices);
    if (lesser * bias >= score)
      return lesser;
    double largest = time(generator->count(schedule, getLargest), prices);
    double mean = std::sqrt(lesser * largest);
    if (mean * bias * worthwhile < score &&
        generator->verify(check, schedule)) {
      best = {schedule, mean};
      score = mean * bias;
    }
    return lesser;
  }

  double getBound() const override {
    return std::min(score, rival.nanoseconds);
  }
  bool hasChoice() const override { return rival.schedule != nullptr; }
  bool isThorough() const override { return observe != nullptr; }

  function_ref<void(Attribute)> observe;

private:
  std::unique_ptr<Generator> generator;
  Verifier check;
  const Prices &prices;
  Choice rival, best;
  double score = never;
};

struct Anchor {
  Size size;
  bool isOptional = false;
};

} // namespace

static Choice search(const Fusion &fusion, const Target &target,
                     std::initializer_list<Kind> kinds, Choice best = {}) {
  for (const Family &family : getFamilies())
    if (llvm::is_contained(kinds, family.kind))
      best.improve(Round(family, fusion, target, best).run());
  return best;
}

//===----------------------------------------------------------------------===//
// Anchors
//===----------------------------------------------------------------------===//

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
  int64_t quarter = end / 8;
  if (int64_t last = ceilDiv(size.max(), quarter) * quarter; last < end)
    anchors.push_back({upTo(last), /*isOptional=*/true});
  return anchors;
}

/// The axis whose size is likeliest to change from call to call, if the kernel
/// is a product of matrices.
static std::optional<AxisId> findVaryingAxis(const Fusion &fusion) {
  if (!isLoneProduct(fusion) || !hasMatrixProducts(fusion))
    return std::nullopt;
  // If both sides are a `?`, the columns are more likely to be a weight's.
  ProductAxes axes(fusion, *fusion.getReductions().front());
  ArrayRef<AxisId> side =
      fusion.space.getSize(axes.m).isConstant() ? axes.n : axes.m;
  return side.size() == 1 ? std::optional(side.front()) : std::nullopt;
}

/// The best of the tiles that were chosen for the anchors around the kernel.
static Choice borrowTiles(const Fusion &fusion, const Target &target) {
  constexpr double worthAKernel = 1.04;
  std::optional<AxisId> axis = findVaryingAxis(fusion);
  if (!axis)
    return {};
  Choice best;
  double bestScore = never;
  Fusion anchored = fusion;
  for (const Anchor &anchor : listAnchors(fusion.space.getSize(*axis))) {
    anchored.space.resize(*axis, anchor.size);
    Attribute schedule = search(anchored, target, {Kind::Tiles}).schedule;
    if (!schedule || !isLegal(schedule, fusion, target))
      continue;
    std::unique_ptr<Generator> generator =
        makeGenerator(schedule, fusion, target);
    const Prices &prices = getPrices(target);
    double largest = time(generator->count(schedule, getLargest), prices);
    double lesser = time(generator->count(schedule, getLesser), prices);
    double mean = std::sqrt(lesser * largest);
    if (double score = mean * (anchor.isOptional ? worthAKernel : 1);
        score < bestScore) {
      best = {schedule, mean};
      bestScore = score;
    }
  }
  return best;
}

static Choice chooseProduct(const Fusion &fusion, const Target &target) {
  if (!hasMatrixProducts(fusion))
    return {};
  if (Choice borrowed = borrowTiles(fusion, target); borrowed.schedule)
    return search(fusion, target, {Kind::Product}, borrowed);
  return search(fusion, target, {Kind::Product, Kind::Tiles});
}

//===----------------------------------------------------------------------===//
// What others ask
//===----------------------------------------------------------------------===//

Attribute tenon::chooseSchedule(const Fusion &fusion, const Target &target) {
  return search(fusion, target, {Kind::Stream}, chooseProduct(fusion, target))
      .schedule;
}

SmallVector<Attribute>
tenon::listRivals(const Fusion &fusion, const Target &target,
                  function_ref<void(Attribute)> observe) {
  auto pass = [&](Attribute schedule) {
    if (observe)
      observe(schedule);
  };
  SmallVector<Attribute> rivals;
  for (const Family &family : getFamilies()) {
    if (family.kind != Kind::Stream && !hasMatrixProducts(fusion))
      continue;
    Round round(family, fusion, target, /*rival=*/{});
    round.observe = pass;
    if (Attribute schedule = round.run().schedule)
      rivals.push_back(schedule);
  }
  return rivals;
}

std::optional<std::string> tenon::findObjection(const Fusion &fusion,
                                                const Target &target) {
  std::optional<std::string> objection =
      StreamRules(fusion, target).findObjection();
  // The search is slow, so it comes last.
  return objection && !chooseProduct(fusion, target).schedule ? objection
                                                              : std::nullopt;
}

static bool verify(Verifier check, Attribute schedule) {
  const Family *family = findFamily(schedule);
  return check.require(family != nullptr, "it is no schedule") &&
         family->make(check.fusion, check.target)->verify(check, schedule);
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
