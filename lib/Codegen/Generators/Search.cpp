//===- Search.cpp - Which generator runs a kernel, and how ----------------===//
//
// Each generator offers its candidates, and the one that should be fastest
// wins. Of a `?` only a range is known, so a candidate is timed at two sizes of
// it.
//
//===----------------------------------------------------------------------===//

#include "Generators/Search.h"

#include "Fusion/Attention.h"
#include "Fusion/Decoding.h"
#include "Generators/Portfolio.h"
#include "Generators/Stream/StreamGenerator.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr double never = std::numeric_limits<double>::infinity();
/// A generator offers its plainer candidates first. A later one must gain this.
constexpr double worthwhile = 1.006;

namespace {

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
    ++offers;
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
  bool isThorough() const override { return static_cast<bool>(observe); }

  function_ref<void(Attribute)> observe;
  size_t offers = 0;

private:
  std::unique_ptr<Generator> generator;
  Verifier check;
  const Prices &prices;
  Choice rival, best;
  double score = never;
};

} // namespace

static bool isStream(const Family &family) {
  return family.kind == Kind::Stream;
}

static bool isForAttention(const Family &family) {
  return family.kind == Kind::Attention;
}

static bool takesMatvec(const Family &family, const Fusion &fusion) {
  return Chunks::apply(fusion)
             ? family.runsChunks
             : family.runsMatvecs && hasDecodedProducts(fusion);
}

/// An ordered product is summed in chunks, or if it is short by a stream.
static bool lacksOrder(const Family &family, const Fusion &fusion) {
  return !isForAttention(family) && hasOrderedProduct(fusion) &&
         !(Chunks::apply(fusion) ? family.runsChunks : isStream(family));
}

static bool lacksPrelude(const Family &family, const Fusion &fusion) {
  return fusion.prelude && !family.runsPreludes;
}

Choice tenon::search(const Fusion &fusion, const Target &target,
                     function_ref<bool(const Family &)> admits, Choice rival,
                     size_t *offers) {
  for (const Family &family : getFamilies()) {
    if (!admits(family) || lacksPrelude(family, fusion) ||
        lacksOrder(family, fusion))
      continue;
    Round round(family, fusion, target, rival);
    rival.improve(round.run());
    if (offers)
      *offers += round.offers;
  }
  return rival;
}

Choice tenon::chooseAmong(ArrayRef<Attribute> schedules, const Fusion &fusion,
                          const Target &target) {
  const Prices &prices = getPrices(target);
  Verifier check(fusion, target);
  Choice best;
  for (Attribute schedule : schedules) {
    std::unique_ptr<Generator> generator =
        makeGenerator(schedule, fusion, target);
    if (!generator->verify(check, schedule))
      continue;
    double lesser = time(generator->count(schedule, getLesser), prices);
    double largest = time(generator->count(schedule, getLargest), prices);
    best.improve({schedule, std::sqrt(lesser * largest)});
  }
  return best;
}

/// A legal schedule of `portfolio` stands for all tiles.
static Choice chooseProduct(const Fusion &fusion, const Target &target,
                            ArrayRef<Attribute> portfolio = {},
                            size_t *offers = nullptr) {
  if (!hasMatrixProducts(fusion))
    return search(
        fusion, target,
        [&](const Family &family) { return takesMatvec(family, fusion); }, {},
        offers);
  Choice tiles = chooseAmong(portfolio, fusion, target);
  auto admits = [&](const Family &family) {
    return family.kind == Kind::Product ||
           (family.kind == Kind::Tiles && !tiles.schedule);
  };
  return search(fusion, target, admits, tiles, offers);
}

Attribute tenon::chooseSchedule(KernelOp kernel, const Fusion &fusion,
                                const Target &target, Choices &known) {
  Attribute &schedule = known.schedules[getFingerprint(kernel)];
  if (schedule)
    return schedule;
  if (attention::isAttention(fusion))
    return schedule = search(fusion, target, isForAttention, {}, &known.offers)
                          .schedule;
  Choice product =
      chooseProduct(fusion, target, getPortfolio(kernel, fusion, target, known),
                    &known.offers);
  return schedule =
             search(fusion, target, isStream, product, &known.offers).schedule;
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
    if (attention::isAttention(fusion)
            ? !isForAttention(family)
            : !isStream(family) && !hasMatrixProducts(fusion) &&
                  !takesMatvec(family, fusion))
      continue;
    if (lacksPrelude(family, fusion) || lacksOrder(family, fusion))
      continue;
    Round round(family, fusion, target, /*rival=*/{});
    round.observe = pass;
    if (Attribute schedule = round.run().schedule)
      rivals.push_back(schedule);
  }
  return rivals;
}

double tenon::predictTime(const Fusion &fusion, const Target &target) {
  if (attention::isAttention(fusion))
    return search(fusion, target, isForAttention).nanoseconds;
  return search(fusion, target, isStream, chooseProduct(fusion, target))
      .nanoseconds;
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
         check.require(isForAttention(*family) ||
                           !attention::isAttention(check.fusion),
                       "only #tenon.attention runs attention in one pass") &&
         check.require(!lacksPrelude(*family, check.fusion),
                       "its blocks cannot reduce a factor's rows first") &&
         check.require(!lacksOrder(*family, check.fusion),
                       "it does not keep the order of a batch-invariant "
                       "product of this length") &&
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
