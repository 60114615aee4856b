//===- TuneTest.cpp - Tuning, on a simulator whose times are made up ------===//

#include "Scenario.h"

#include <cmath>
#include <functional>

/// The more threads a block has, the faster it is.
constexpr const char *fastest = "tuned: #tenon.row<threads = 1024,";

/// If set, it may change the first result of a kernel with 1024 threads.
static std::function<void(float &)> spoil;

static double rig(int threads, void *output) {
  if (output && threads == 1024 && spoil)
    spoil(*static_cast<float *>(output));
  return 1e-3 / threads;
}

namespace {
/// A device that tunes for each plan.
struct Tuner : Client {
  Tuner() : Client(open()) {
    planOptions.tune = true;
    planOptions.tuning_context = this;
    planOptions.on_tuning_progress = [](void *context, auto *progress) {
      auto &self = *static_cast<Tuner *>(context);
      self.reports.push_back(*progress);
      return progress->fraction <= self.patience;
    };
  }

  static tenon_device *open() {
    tenon_device *device = nullptr;
    must(tenon_internal_open_rigged(rig, &device));
    return device;
  }

  std::vector<tenon_tuning_progress> reports;
  double patience = 1;
};
} // namespace

static bool says(const Plan &plan, const char *text) {
  return contains(tenon_plan_get_explanation(plan.get()), text);
}

static void testWinner() {
  Program program = reduceRows();
  Matrix matrix(3, 400);
  tenon_tensor input = matrix.view();
  Tuner tuner;
  tuner.planOptions.tune = false;
  Plan before = tuner.plan(program, input);
  EXPECT(!says(before, "tuned") && !says(before, "1024 threads"));

  tuner.planOptions.tune = true;
  Plan after = tuner.plan(program, input);
  EXPECT(says(after, fastest) && says(after, "blocks of 1024 threads"));
  for (const Plan &plan : {before, after})
    Client::check(program, plan, input);

  tenon_tuning_progress first = tuner.reports[0], last = tuner.reports.back();
  EXPECT(first.fraction == 0 && last.fraction == 1);
  EXPECT(std::ranges::is_sorted(tuner.reports, {},
                                &tenon_tuning_progress::fraction));
  EXPECT(last.schedules_tried + 1 == tuner.reports.size());
  EXPECT(last.schedules_tried > 10 && last.schedules_rejected == 0);
  EXPECT(std::abs(last.best_microseconds - 1e3 / 1024) < 1e-9);
  EXPECT(last.initial_microseconds > last.best_microseconds);
  // Two kernels, a recipe and a tuning: the losers are not kept.
  EXPECT(list().size() == 4);

  // Those who do not ask get it too: here, in a later process, for another
  // program with this kernel, and from another build.
  tuner.planOptions.tune = false;
  EXPECT(says(tuner.plan(program, input), fastest));
  Client later;
  EXPECT(says(later.plan(program, input), fastest));
  EXPECT(later.getStats().disk_hits == 1);
  EXPECT(says(later.plan(reduceRows("add", {.source_name = "other"}), input),
              fastest));
  EXPECT(dl_iterate_phdr(alterBuildId, nullptr) == 1);
  Tuner again;
  EXPECT(says(again.plan(program, input), fastest) && again.reports.empty());

  EXPECT(!says(later.plan(reduceRows("max"), input), "tuned"));
  EXPECT(!says(later.plan(program, Matrix(3, 4000).view()), "tuned"));
  EXPECT(!says(Client({}, "sim:sm_80").plan(program, input), "tuned"));
  EXPECT(!says(Client::forTarget("sm_90").plan(program, input), "tuned"));
}

/// A recipe from before a tuning does not hide it.
static void testStaleRecipe() {
  Matrix input(3, 400);
  Program other = reduceRows("add", {.source_name = "other"});
  Tuner early;
  early.planOptions.tune = false;
  EXPECT(!says(early.plan(other, input.view()), "tuned"));
  Tuner().plan(reduceRows(), input.view());
  EXPECT(says(Client().plan(other, input.view()), fastest));
  early.planOptions.tune = true;
  EXPECT(says(early.plan(other, input.view()), fastest));
  EXPECT(early.reports.empty());
}

static void testWrongResults() {
  setenv("TENON_CACHE_DIR", "off", 1);
  // Of mixed signs, all the second program's results would be NaN.
  Program sum = reduceRows(), logarithms = parse(writeFunction("!v", R"(
    %l = math.log %x : !m
    %y = tenon.reduce add %l [1] : (!m) -> !v)"));
  Matrix input(3, 400);
  auto isAccepted = [&](const Program &program) {
    Tuner tuner;
    Plan plan = tuner.plan(program, input.view());
    bool hasWon = says(plan, fastest);
    EXPECT(hasWon || says(plan, "tuned: #tenon.row<threads = 512,"));
    EXPECT(hasWon == (tuner.reports.back().schedules_rejected == 0));
    return hasWon;
  };
  spoil = [](float &result) { result = std::nextafter(result, INFINITY); };
  EXPECT(isAccepted(logarithms));
  spoil = [](float &result) { result += 1; };
  EXPECT(!isAccepted(sum));
  EXPECT(!isAccepted(logarithms));
  spoil = [](float &result) { result = NAN; };
  EXPECT(!isAccepted(sum));
}

static void testLayouts() {
  Matrix matrix(7, 401);
  std::array<int64_t, 2> shape = {3, 400}, strides = {-2 * 401, 1};
  tenon_tensor input = matrix.view();
  input.shape = shape.data();
  input.strides = strides.data();
  input.byte_offset = (6 * 401 + 1) * sizeof(float);
  Program program = reduceRows();
  Tuner tuner;
  Plan plan = tuner.plan(program, input);
  EXPECT(says(plan, fastest) && tuner.reports.back().schedules_rejected == 0);
  Client::check(program, plan, input);

  Tuner idle;
  idle.plan(program, Matrix(0, 400).view());
  EXPECT(idle.reports.empty());
}

static void testStopping() {
  Program program = parse(writeFunction("!s", R"(
    %r = tenon.reduce add %x [1] : (!m) -> !v
    %y = tenon.reduce max %r [0] : (!v) -> !s)"));
  Matrix input(40, 40);
  Tuner hasty;
  hasty.patience = 0.5;
  Plan plan = hasty.plan(program, input.view());
  EXPECT(says(plan, "tuned") && hasty.reports.back().fraction < 1);
  Client::check(program, plan, input.view());

  // The first kernel is kept, so only the second is left.
  Tuner patient;
  Client::check(program, patient.plan(program, input.view()), input.view());
  EXPECT(patient.reports[0].initial_microseconds <
         hasty.reports[0].initial_microseconds);
  EXPECT(patient.reports.back().best_microseconds <
         patient.reports[0].initial_microseconds);

  // A device that was stopped goes on when it is asked again.
  setenv("TENON_CACHE_DIR", "off", 1);
  Tuner resumed;
  for (double patience : {0.5, 1.0}) {
    resumed.patience = patience;
    resumed.plan(program, input.view());
  }
  EXPECT(resumed.reports.back().fraction == 1);
}

/// The made-up inputs, as indices, are far out of range.
static void testIndices() {
  Program program = parse(writeFunction("!v", R"(
    %i = arith.fptosi %x : !m to tensor<?x?xi32>
    %table = arith.constant dense<[3., 1., 4., 1., 5.]> : tensor<5xf32>
    %g = tenon.gather %table [0] at %i : (tensor<5xf32>, tensor<?x?xi32>) -> !m
    %y = tenon.reduce add %g [1] : (!m) -> !v)"));
  Matrix matrix(3, 400);
  Tuner tuner;
  Plan plan = tuner.plan(program, matrix.view());
  EXPECT(says(plan, fastest) && tuner.reports.back().schedules_rejected == 0);
  Client::check(program, plan, matrix.view());

  // The tuned kernel does check them.
  matrix.elements[7] = 5;
  tenon_tensor input = matrix.view();
  tenon_tensor output = *tenon_plan_get_output(plan.get(), 0);
  alignas(16) std::array<float, 3> sums{};
  output.data = sums.data();
  tenon_error *error =
      tenon_plan_launch(plan.get(), &input, 1, &output, 1, nullptr);
  EXPECT(error && contains(tenon_error_get_message(error), "has the index 5"));
  tenon_error_release(error);
}

static void testRefusals() {
  Matrix input(3, 400);
  Client simulator;
  simulator.planOptions.tune = true;
  EXPECT(simulator.refuses(reduceRows(), input.view(), TENON_ERROR_UNSUPPORTED,
                           "timing needs a GPU"));
  Tuner tuner;
  tuner.allowCompiles(false);
  EXPECT(tuner.refuses(reduceRows(), input.view(), TENON_ERROR_NOT_CACHED,
                       "tuning compiles"));
}

int main(int argc, char **argv) {
  runScenario(argc, argv,
              {{"winner", testWinner},
               {"stale-recipe", testStaleRecipe},
               {"wrong-results", testWrongResults},
               {"layouts", testLayouts},
               {"stopping", testStopping},
               {"indices", testIndices},
               {"refusals", testRefusals}});
}
