//===- Resources.h - What a kernel uses, and for how long -------*- C++ -*-===//
//
// A generator counts: bytes, lines, instructions, trips. Each count is charged
// to the limit that it uses up, at a price that is data for the chip:
//
//   time = Serial + (Memory^s + Cache^s + ... + Dispatch^s)^(1/s)
//
// This is the only place where counts become time. The search, tuning and the
// public estimate all ask it, and benchmarks/fit fits its prices.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_COST_RESOURCES_H
#define TENON_CODEGEN_COST_RESOURCES_H

#include "tenon/Plan/Target.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/JSON.h"

namespace tenon {

struct Prices {
#define PRICE(name, guess) double name = guess;
#include "Cost/Prices.def"
};

using Price = double Prices::*;

/// Those fitted to the chip, or to the first that has any.
const Prices &getPrices(const Target &target);

/// What a kernel may wait for. All but the first work at the same time.
enum class Limit : uint8_t {
  Serial,   ///< What nothing hides.
  Memory,   ///< The chip's.
  Cache,    ///< All of L2.
  Path,     ///< The busiest unit's, to L2.
  Local,    ///< Its L1 and shared memory.
  Issue,    ///< Its instructions.
  Multiply, ///< Its matrix instructions.
  Trips,    ///< Loads that wait for each other.
  Thread,   ///< What else a thread does in turn.
  Edge,     ///< A unit that has other work than the rest.
  Dispatch, ///< The starting of blocks.
};

/// So many of each of several things.
struct Tally {
  void add(Price price, double count = 1) {
    if (count != 0)
      items.emplace_back(price, count);
  }

  llvm::SmallVector<std::pair<Price, double>, 8> items;
};

class Resources {
public:
  /// Limits that are close to each other do not quite overlap, and the less so
  /// the lower the `sharpness`, which is a power of two.
  explicit Resources(int sharpness) : sharpness(sharpness) {}

  /// A `factor` multiplies the price.
  void add(Limit limit, Price price, double count = 1, Price factor = nullptr) {
    if (count != 0)
      uses.push_back({limit, price, factor, count});
  }
  void add(Limit limit, const Tally &tally, double times = 1,
           Price factor = nullptr) {
    for (auto [price, count] : tally.items)
      add(limit, price, count * times, factor);
  }
  void add(const Resources &other, double times, Price factor = nullptr) {
    for (const Use &use : other.uses)
      add(use.limit, use.price, use.count * times,
          factor ? factor : use.factor);
  }
  /// `start` is what this kind of launch takes more than an empty one.
  void addLaunch(Price start) {
    ++launches;
    add(Limit::Serial, &Prices::launch);
    add(Limit::Serial, start);
  }
  /// For a launch whose bytes take so many nanoseconds at the `rated`
  /// bandwidth. Very few are likely to be in L2.
  void addFirstTrip(double rated) {
    constexpr double few = 50;
    add(Limit::Serial, &Prices::firstTrip, rated / (rated + few));
  }
  void scale(double times) {
    for (Use &use : uses)
      use.count *= times;
  }

  int countLaunches() const { return launches; }

  /// In nanoseconds.
  friend double time(const Resources &resources, const Prices &prices);
  /// As benchmarks/fit reads it.
  friend llvm::json::Value toJSON(const Resources &resources);

private:
  struct Use {
    Limit limit;
    Price price, factor;
    double count;
  };

  llvm::SmallVector<Use, 32> uses;
  int sharpness, launches = 0;
};

/// By name.
llvm::json::Value toJSON(const Prices &prices);

} // namespace tenon

#endif // TENON_CODEGEN_COST_RESOURCES_H
