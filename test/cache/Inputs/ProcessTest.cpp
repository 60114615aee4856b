//===- ProcessTest.cpp - Forks and exits amid other threads' calls --------===//

#include "Scenario.h"

#include <atomic>
#include <thread>

using namespace std::chrono_literals;

/// Others hold the locks of the very keys that each child needs.
static void testFork() {
  Client client({.cache_dir = "off", .memory_cache_bytes = 1}), warm;
  Program program = reduceRows();
  Matrix input(3, 40);
  warm.run(program, input);
  std::vector<std::function<void()>> calls = {
      [&] { client.run(program, {5, 7}); }, // These evict each other.
      [&] { client.run(reduceRows("max")); },
      [&] { Client().run(program, input); },
      [&] { warm.plan(program, input.view()); }};

  std::vector<std::jthread> threads;
  for (auto &call : calls)
    threads.emplace_back([&](const std::stop_token &token) {
      while (!token.stop_requested())
        call();
    });
  for (int round = 0; round < 20; ++round) {
    std::this_thread::sleep_for(round * 1ms);
    EXPECT(finish(spawn([&] {
             alarm(120);
             for (auto &call : calls)
               call();
           })) == 0);
  }
}

/// Exits at various points of `call`, which a thread repeats. The host's last
/// destructor makes a call too, and leaves that thread time to crash.
static void exitDuring(const std::function<void(int)> &call) {
  auto repeat = [&] {
    for (int round = 0;; ++round)
      call(round);
  };
  for (auto delay = 2ms; delay < 600ms; delay = delay * 3 / 2 + 1ms)
    EXPECT(finish(spawn([&] {
             std::atexit([] {
               std::this_thread::sleep_for(50ms);
               Client().run(reduceRows("min"));
             });
             std::thread(repeat).detach();
             std::this_thread::sleep_for(delay);
             std::exit(0);
           })) == 0);
}

static void testExit() {
  setenv("TENON_CACHE_DIR", "off", 1);
  exitDuring([](int) {
    Client().run(reduceRows());
    Client::forTarget("gfx942").plan(reduceRows(), Matrix(3, 40).view());
  });
}

static void testExitInRtc(const char *arch) {
  exitDuring([&](int round) {
    Program program = callDevice("float f(float x) { return x * " +
                                 std::to_string(getpid() + round) + "; }");
    Plan plan;
    tenon_error *error =
        Client::forTarget(arch).tryPlan(program, Matrix(3, 40).view(), plan);
    EXPECT(!error || contains(tenon_error_get_message(error), "is exiting"));
    tenon_error_release(error);
  });
}

int main(int argc, char **argv) {
  runScenario(argc, argv,
              {{"fork", testFork},
               {"exit", testExit},
               {"exit-in-nvrtc", [] { testExitInRtc("sm_90"); }},
               {"exit-in-hiprtc", [] { testExitInRtc("gfx942"); }}});
}
