//===- Tune.cpp - Finds faster schedules by timing them -------------------===//
//
// Kernels are tuned one after another, by the time of the whole program. Each
// starts from the model's schedule, and moves to a near one whenever that is
// right and clearly faster, until none is.
//
//===----------------------------------------------------------------------===//

#include "tuning/Tune.h"

#include "tuning/Bench.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::tuning;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

constexpr size_t maxTrialsPerKernel = 128;
/// A smaller gain may be noise.
constexpr double leastGain = 0.02;

namespace {
class Tuner {
public:
  Tuner(const std::shared_ptr<Device> &device, const Source &source,
        const CheckedCall &call, Observer observer)
      : device(device), source(source), call(call), observer(observer),
        bench(device->getDriver(), call) {}

  Error run(llvm::ArrayRef<std::string> kernels);

private:
  Expected<bool> climb(size_t kernelIndex, size_t kernelCount);
  Expected<bool> tryOut(const std::string &schedule);
  Expected<std::optional<double>> measure(const Plan &plan);

  /// These give the kernel that is being tuned `schedule`; empty is the
  /// model's.
  Expected<Plan> makePlan(const std::string &schedule) const;
  Expected<std::vector<std::string>>
  listNear(const std::string &schedule) const;
  auto assume(const std::string &schedule) const {
    return [&](StringRef name) {
      return name == kernel ? schedule : device->getTunings().find(name);
    };
  }

  const std::shared_ptr<Device> &device;
  const Source &source;
  const CheckedCall &call;
  Observer observer;
  Bench bench;

  std::string kernel, bestSchedule;
  std::optional<Plan> bestPlan;
  tenon_tuning_progress progress{};
};
} // namespace

Expected<Plan> Tuner::makePlan(const std::string &schedule) const {
  auto loaded =
      device->compileTrial(source, call.specialization, assume(schedule));
  if (!loaded)
    return loaded.takeError();
  return Plan::create(device, call, std::move(*loaded));
}

Expected<std::vector<std::string>>
Tuner::listNear(const std::string &schedule) const {
  return device->getCompiler().listSchedules(
      source.program, call.specialization, source.options, assume(schedule),
      kernel);
}

/// The microseconds of `plan`, or none if its results are wrong.
Expected<std::optional<double>> Tuner::measure(const Plan &plan) {
  Expected<bool> isRight = bench.isRight(plan);
  if (!isRight)
    return isRight.takeError();
  if (!*isRight)
    return std::nullopt;
  Expected<double> seconds = bench.time(plan);
  if (!seconds)
    return seconds.takeError();
  return *seconds * 1e6;
}

/// Returns whether `schedule` is the new best.
Expected<bool> Tuner::tryOut(const std::string &schedule) {
  ++progress.schedules_tried;
  std::optional<Plan> plan = llvm::expectedToOptional(makePlan(schedule));
  std::optional<double> microseconds;
  if (Error error =
          plan ? measure(*plan).moveInto(microseconds) : Error::success()) {
    // The chip may lack the registers for this one. Or it has stopped working.
    if (Error again = bench.isRight(*bestPlan).takeError())
      return llvm::joinErrors(std::move(error), std::move(again));
    llvm::consumeError(std::move(error));
  }
  if (!microseconds)
    ++progress.schedules_rejected;
  if (!microseconds ||
      *microseconds >= (1 - leastGain) * progress.best_microseconds)
    return false;
  progress.best_microseconds = *microseconds;
  bestSchedule = schedule;
  bestPlan = std::move(plan);
  return true;
}

/// Finds `bestSchedule`. Returns false if the observer has had enough.
Expected<bool> Tuner::climb(size_t kernelIndex, size_t kernelCount) {
  std::vector<std::string> waiting;
  if (Error error = listNear("").moveInto(waiting))
    return error;
  bestSchedule = waiting.front();
  llvm::StringSet<> tried = {bestSchedule};

  for (size_t trials = 0;; ++trials) {
    std::erase_if(waiting, [&](auto &text) { return tried.contains(text); });
    size_t total = std::min(trials + waiting.size(), maxTrialsPerKernel);
    double part = trials == total ? 1 : static_cast<double>(trials) / total;
    progress.fraction =
        std::max(progress.fraction, (kernelIndex + part) / kernelCount);
    if (!observer(progress))
      return false;
    if (trials == total)
      return true;

    tried.insert(waiting.front());
    Expected<bool> hasMoved = tryOut(waiting.front());
    if (!hasMoved)
      return hasMoved;
    if (!*hasMoved)
      continue;
    if (Error error = listNear(bestSchedule).moveInto(waiting))
      return error;
    // Going on from about the same field gives the last ones their turn.
    std::ranges::rotate(waiting, waiting.begin() + trials % waiting.size());
  }
}

Error Tuner::run(llvm::ArrayRef<std::string> kernels) {
  if (Error error = makePlan("").moveInto(bestPlan))
    return error;
  if (Error error = bench.setUp(*bestPlan))
    return error;
  // The first timing only brings the clocks up.
  double seconds = 0;
  for (int round = 0; round < 2; ++round)
    if (Error error = bench.time(*bestPlan).moveInto(seconds))
      return error;
  progress.initial_microseconds = progress.best_microseconds = seconds * 1e6;

  for (auto [index, name] : llvm::enumerate(kernels)) {
    kernel = name;
    Expected<bool> isFinished = climb(index, kernels.size());
    if (!isFinished || !*isFinished)
      return isFinished.takeError();
    device->getTunings().keep(kernel, bestSchedule);
  }
  return Error::success();
}

Expected<bool> tuning::tune(const std::shared_ptr<Device> &device,
                            const Source &source, Tensors tensors,
                            Observer observer) {
  Driver &driver = device->getDriver();
  Expected<CheckedCall> call =
      checkCall(source.program.signature, tensors, driver.getLocation());
  if (!call)
    return call.takeError();
  auto loaded = device->getRecipe(source, call->specialization);
  if (!loaded)
    return loaded.takeError();
  std::vector<cache::Tuning> untuned = (*loaded)->tunings;
  std::erase_if(untuned, [&](auto &each) { return (*loaded)->follows(each); });
  if (untuned.empty())
    return false;

  if (!device->allowsCompiles())
    return makeError(ErrorKind::NotCached,
                     "tuning compiles, which is not allowed on " +
                         driver.getName());
  // A device that cannot time says so before anything is run on it.
  if (driver.getLocation().type == TENON_LOCATION_HOST)
    if (Error error =
            driver.time([](void *) { return Error::success(); }).takeError())
      return error;

  // Two searches at once would disturb each other's times.
  std::lock_guard lock(device->getTuningMutex());
  std::vector<std::string> kernels;
  for (const auto &[kernel, schedule] : untuned)
    if (device->getTunings().find(kernel) == schedule) // Or it is done by now.
      kernels.push_back(kernel);
  if (!kernels.empty())
    if (Error error = Tuner(device, source, *call, observer).run(kernels))
      return error;
  device->forgetRecipe(source, call->specialization);
  return true;
}
