//===- Estimate.cpp - What the time model says of a launch ----------------===//

#include "Generators/Estimate.h"

#include "Cost/Traffic.h"
#include "Generators/Generator.h"
#include "Generators/Search.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tenon;
namespace json = llvm::json;

static auto pickFrom(ArrayRef<int64_t> symbols) {
  return [=](const Size &size) {
    return model::evaluate(
        size, [&](const Symbol &symbol) { return symbols[symbol.id]; });
  };
}

static Resources count(const Fusion &fusion, Attribute schedule,
                       const Target &target, ArrayRef<int64_t> symbols) {
  return makeGenerator(schedule, fusion, target)
      ->count(schedule, pickFrom(symbols));
}

void tenon::addKernelCost(Estimate &total, const Fusion &fusion,
                          Attribute schedule, const Target &target,
                          ArrayRef<int64_t> symbols) {
  auto add = [&](uint64_t &sum, const Size &size) {
    sum = llvm::SaturatingAdd<uint64_t>(sum, pickFrom(symbols)(size));
  };
  for (const Size &footprint : getTraffic(fusion))
    add(total.bytesMoved, footprint);
  add(total.flops, countFlops(fusion));
  Resources resources = count(fusion, schedule, target, symbols);
  total.kernels += resources.countLaunches();
  total.microseconds += time(resources, getPrices(target)) / 1000;
}

std::string tenon::surveyKernel(const Fusion &fusion, Attribute chosen,
                                StringRef schedules, const Target &target,
                                ArrayRef<int64_t> symbols) {
  MLIRContext *context = chosen.getContext();
  ScopedDiagnosticHandler silent(context, [](Diagnostic &) {});
  llvm::SetVector<Attribute> listed;
  if (schedules.empty())
    listRivals(fusion, target, [&](Attribute each) { listed.insert(each); });
  for (StringRef text : llvm::split(schedules, '\n'))
    if (Attribute schedule = parseAttribute(text, context))
      listed.insert(schedule);

  json::Object described;
  for (Attribute schedule : listed) {
    if (!isLegal(schedule, fusion, target))
      continue;
    Resources resources = count(fusion, schedule, target, symbols);
    json::Value entry = schedules.empty() ? json::Object() : toJSON(resources);
    (*entry.getAsObject())["ns"] = time(resources, getPrices(target));
    described[debugString(schedule)] = std::move(entry);
  }
  json::Object card{{"units", target.computeUnits},
                    {"cache_bytes", target.cacheBytes},
                    {"gigabytes_per_second", target.speed.gigabytesPerSecond}};
  return llvm::formatv(
      "{0}", json::Value(json::Object{{"chip", target.getChip()},
                                      {"card", std::move(card)},
                                      {"guesses", toJSON(Prices())},
                                      {"prices", toJSON(getPrices(target))},
                                      {"chosen", debugString(chosen)},
                                      {"schedules", std::move(described)}}));
}
