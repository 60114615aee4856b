//===- Resources.cpp - Counts become time ---------------------------------===//

#include "Cost/Resources.h"

#include <cmath>

using namespace tenon;
namespace json = llvm::json;

const Prices &tenon::getPrices(const Target &target) {
  static constexpr std::pair<llvm::StringLiteral, Prices> chips[] = {
#include "Cost/Fitted.inc"
  };
  for (const auto &[chip, prices] : chips)
    if (chip == target.getChip())
      return prices;
  return chips[0].second;
}

constexpr std::pair<llvm::StringLiteral, Price> names[] = {
#define PRICE(name, guess) {#name, &Prices::name},
#include "Cost/Prices.def"
};

namespace tenon {

double time(const Resources &resources, const Prices &prices) {
  std::array<double, static_cast<size_t>(Limit::Dispatch) + 1> times = {};
  for (const auto &[limit, price, factor, count] : resources.uses)
    times[static_cast<size_t>(limit)] +=
        count * prices.*price * (factor ? prices.*factor : 1);

  // A search comes here too often for `std::pow`.
  double sum = 0;
  for (double each : llvm::drop_begin(times)) {
    for (int power = 1; power < resources.sharpness; power *= 2)
      each *= each;
    sum += each;
  }
  for (int power = 1; power < resources.sharpness; power *= 2)
    sum = std::sqrt(sum);
  return times.front() + sum;
}

json::Value toJSON(const Resources &resources) {
  auto name = [](Price price) -> json::Value {
    const auto *found = llvm::find_if(
        names, [&](const auto &named) { return named.second == price; });
    return price ? json::Value(found->first) : nullptr;
  };
  json::Array uses;
  for (const auto &[limit, price, factor, count] : resources.uses)
    uses.push_back({static_cast<int>(limit), name(price), name(factor), count});
  return json::Object{{"sharpness", resources.sharpness},
                      {"uses", std::move(uses)}};
}

json::Value toJSON(const Prices &prices) {
  json::Array all;
  for (const auto &[name, price] : names)
    all.push_back({name, prices.*price});
  return all;
}

} // namespace tenon
