//===- Scenario.h - What the tests of caches and tuning share ---*- C++ -*-===//

#ifndef TENON_TEST_CACHE_SCENARIO_H
#define TENON_TEST_CACHE_SCENARIO_H

#include "Client.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <functional>
#include <link.h>
#include <map>
#include <span>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// TENON_CACHE_DIR, in the working folder. It does not exist at first.
inline const fs::path folder = "cache";

inline std::string writeFunction(const std::string &result,
                                 const std::string &body) {
  return "!m = tensor<?x?xf32>\n!v = tensor<?xf32>\n!s = tensor<f32>\n"
         "func.func @f(%x: !m) -> " +
         result + " {\n" + body + "\nreturn %y : " + result + "\n}";
}

/// One kernel.
inline Program reduceRows(const std::string &kind = "add",
                          tenon_program_options options = {}) {
  return parse(
      writeFunction("!v", "%y = tenon.reduce " + kind + " %x [1] : (!m) -> !v"),
      options);
}

/// Two kernels, with a buffer between them.
inline Program multiplyTwice() {
  return parse(writeFunction("!m", R"(
    %t = tenon.transpose %x [1, 0] : (!m) -> !m
    %g = tenon.matmul %x, %t : (!m, !m) -> !m
    %y = tenon.matmul %g, %x : (!m, !m) -> !m)"));
}

/// Applies the function `f` of `source`, which is written as an MLIR string.
inline Program callDevice(const std::string &source) {
  return parse(
      writeFunction("!m", "%y = tenon.device_call \"f\"(%x) source \"" +
                              source + "\" : (!m) -> !m"));
}

/// The files whose extension starts with `extension`, smallest first.
inline Paths list(const char *extension = ".entry",
                  const fs::path &where = folder) {
  Paths paths;
  if (fs::exists(where))
    for (const fs::path &path : fs::directory_iterator(where))
      if (path.extension().string().starts_with(extension))
        paths.push_back(path);
  std::ranges::sort(paths, {}, [](auto &path) { return fs::file_size(path); });
  return paths;
}

/// Changes the build id of libtenon, where the process has it in memory.
inline int alterBuildId(dl_phdr_info *object, size_t, void *) {
  if (!std::strstr(object->dlpi_name, "libtenon"))
    return 0;
  for (const auto &segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_NOTE ||
        std::bit_cast<Elf64_Nhdr *>(start)->n_type != NT_GNU_BUILD_ID)
      continue;
    uintptr_t byte = start + sizeof(Elf64_Nhdr) + sizeof "GNU";
    EXPECT(mprotect(std::bit_cast<void *>(byte - byte % getpagesize()), 1,
                    PROT_READ | PROT_WRITE) == 0);
    ++*std::bit_cast<char *>(byte);
    return 1;
  }
  return 0;
}

inline pid_t spawn(const std::function<void()> &body) {
  pid_t child = fork();
  if (child == 0) {
    body();
    std::_Exit(0);
  }
  return child;
}

inline int finish(pid_t child) {
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child);
  return status;
}

using Scenarios = std::map<std::string, void (*)()>;

/// Runs the scenario that the command line names, in a new folder.
inline void runScenario(int argc, char **argv, const Scenarios &scenarios) {
  EXPECT(argc == 2 && scenarios.contains(argv[1]));
  alarm(600); // Ends a deadlock.
  umask(022);

  // Another user may not be able to reach the build's folder, or lit's TMPDIR.
  std::string scratch = "/tmp/tenon-cache-test-XXXXXX";
  EXPECT(mkdtemp(scratch.data()));
  fs::current_path(scratch);
  setenv("TENON_CACHE_DIR", folder.c_str(), 1);
  scenarios.at(argv[1])();
  fs::remove_all(scratch);
}

#endif // TENON_TEST_CACHE_SCENARIO_H
