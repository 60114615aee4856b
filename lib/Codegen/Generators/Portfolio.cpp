//===- Portfolio.cpp - The few tiles that serve an octave -----------------===//

#include "Generators/Portfolio.h"

#include "Generators/Generator.h"
#include "Generators/KernelCopy.h"

#include <cmath>

using namespace mlir;
using namespace tenon;

/// With so many, the rows from 1 to 4096 take at most about 32 kernels.
constexpr size_t maxSchedules = 6;
/// Another kernel must take this much off the samples' regret.
constexpr double worthAKernel = 1.003;
/// Beyond this reduced length, one slab more or less is lost among the others.
constexpr int64_t longLength = 1024;

namespace {

/// The launches whose `rows` lie above half of `end`, and up to it.
struct Octave {
  /// None if the rows are a constant, or are known so loosely that the octave
  /// has few classes anyway.
  static std::optional<Octave> of(const Fusion &fusion);

  /// That of a class.
  int64_t getWidth() const { return std::max<int64_t>(end / 64, 32); }
  /// The last rows of each sample, starting with the end and the start.
  SmallVector<int64_t> listSamples() const;
  /// `kernel` for the class that ends at `last`.
  KernelCopy sample(KernelOp kernel, int64_t last) const;

  Size rows, length;
  int64_t end;
};

struct Sample {
  KernelCopy copy;
  Fusion fusion;
  SmallVector<double> nanoseconds; ///< Of each winner.
};

} // namespace

std::optional<Octave> Octave::of(const Fusion &fusion) {
  constexpr int64_t firstEnd = 128, lastEnd = int64_t{1} << 30;
  if (!hasMatrixProducts(fusion))
    return std::nullopt;
  // If both sides are a `?`, the columns are more likely to be a weight's.
  ProductAxes axes(fusion, *fusion.getReductions().front());
  Size rows = fusion.space.getSize(axes.m);
  if (rows.isConstant())
    rows = fusion.space.getSize(axes.n);
  if (rows.isConstant() || rows.max() > lastEnd ||
      llvm::count(rows.getSymbols(), rows.getSymbols().back()) > 1)
    return std::nullopt;
  auto end = static_cast<int64_t>(llvm::PowerOf2Ceil(rows.max()));
  if (end < firstEnd || rows.max() - rows.min() >= end / 4)
    return std::nullopt;
  return Octave{rows, fusion.getReducedSize(), end};
}

SmallVector<int64_t> Octave::listSamples() const {
  int64_t start = end / 2 + getWidth();
  SmallVector<int64_t> samples = {end, start};
  int64_t step = std::max<int64_t>(end / 16, getWidth());
  for (int64_t last = end - step; last > start; last -= step)
    samples.push_back(last);
  return samples;
}

/// The reduced length may vary too. A long one matters less, so that four
/// portfolios serve an octave of it.
static Symbol roundUpLength(Symbol symbol) {
  uint64_t quarter = std::max<uint64_t>(llvm::PowerOf2Ceil(symbol.max) / 8, 1);
  auto shift = static_cast<int64_t>(std::min<uint64_t>(
                   llvm::alignTo(symbol.max, quarter), INT64_MAX)) -
               symbol.max;
  return {symbol.id, symbol.min + shift, symbol.max + shift};
}

/// Of several symbols in the rows, one stands for all.
KernelCopy Octave::sample(KernelOp kernel, int64_t last) const {
  return KernelCopy(kernel, [&](Symbol symbol) -> Symbol {
    if (!llvm::is_contained(rows.getSymbols(), symbol))
      return length.max() > longLength &&
                     llvm::is_contained(length.getSymbols(), symbol)
                 ? roundUpLength(symbol)
                 : symbol;
    if (symbol != rows.getSymbols().back())
      return {symbol.id, 1, 1};
    int64_t max = last / rows.getFactor();
    return {symbol.id,
            std::min((last - getWidth()) / rows.getFactor() + 1, max), max};
  });
}

/// Returns the winners, the end's first, and times each at each sample.
static SmallVector<Attribute> findWinners(MutableArrayRef<Sample> samples,
                                          const Target &target,
                                          size_t *offers) {
  SmallVector<Attribute> winners;
  for (auto [index, sample] : llvm::enumerate(samples)) {
    // A family that wins at neither end is unlikely to in between.
    auto admits = [&](const Family &family) {
      return family.kind == Kind::Tiles &&
             (index < 2 || llvm::is_contained(
                               llvm::map_range(winners, findFamily), &family));
    };
    Choice known = chooseAmong(winners, sample.fusion, target);
    if (Choice best = search(sample.fusion, target, admits, known, offers);
        best.schedule != known.schedule)
      winners.push_back(best.schedule);
  }
  for (Sample &sample : samples)
    for (Attribute winner : winners)
      sample.nanoseconds.push_back(
          chooseAmong(winner, sample.fusion, target).nanoseconds);
  return winners;
}

/// How much slower the samples are with only the `kept` winners: a mean that
/// leans towards the worst.
static double getRegret(ArrayRef<Sample> samples, ArrayRef<size_t> kept) {
  constexpr double power = 8;
  double sum = 0;
  for (const Sample &sample : samples) {
    double least = INFINITY;
    for (size_t winner : kept)
      least = std::min(least, sample.nanoseconds[winner]);
    sum += std::pow(least / *llvm::min_element(sample.nanoseconds), power);
  }
  return std::pow(sum / static_cast<double>(samples.size()), 1 / power);
}

static SmallVector<Attribute> build(KernelOp kernel, const Octave &octave,
                                    const Target &target, size_t *offers) {
  std::vector<Sample> samples;
  for (int64_t last : octave.listSamples()) {
    KernelCopy copy = octave.sample(kernel, last);
    std::optional<Fusion> fusion =
        llvm::expectedToOptional(Fusion::tryAnalyze(copy.kernel));
    if (!fusion || !hasMatrixProducts(*fusion))
      return {};
    samples.push_back({std::move(copy), std::move(*fusion)});
  }
  SmallVector<Attribute> winners = findWinners(samples, target, offers);
  if (winners.empty())
    return {};

  SmallVector<size_t> kept = {0};
  auto getRegretWith = [&](size_t winner) {
    SmallVector<size_t> more = kept;
    more.push_back(winner);
    return getRegret(samples, more);
  };
  while (kept.size() < maxSchedules) {
    size_t next = std::ranges::min(llvm::to_vector(llvm::seq(winners.size())),
                                   {}, getRegretWith);
    if (!(getRegretWith(next) * worthAKernel < getRegret(samples, kept)))
      break;
    kept.push_back(next);
  }
  return llvm::map_to_vector(kept,
                             [&](size_t winner) { return winners[winner]; });
}

ArrayRef<Attribute> tenon::getPortfolio(KernelOp kernel, const Fusion &fusion,
                                        const Target &target, Choices &known) {
  std::optional<Octave> octave = Octave::of(fusion);
  // At the end, one search finds what the portfolio would give.
  if (!octave || octave->rows.max() == octave->end)
    return {};
  auto [entry, isNew] = known.portfolios.try_emplace(
      getFingerprint(octave->sample(kernel, octave->end).kernel));
  if (isNew)
    entry->second = build(kernel, *octave, target, &known.offers);
  return entry->second;
}
