//===- Target.cpp - The chips that Tenon knows ----------------------------===//

#include "tenon/Plan/Target.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;

static Target nvidia(int capability, int multiprocessors, int threadsPerUnit,
                     int sharedKiB, Speed speed) {
  return {.arch = "sm_" + std::to_string(capability),
          .backend = Backend::NVVM,
          .subgroupSize = 32,
          .computeUnits = multiprocessors,
          .threadsPerUnit = threadsPerUnit,
          .sharedBytes = sharedKiB << 10,
          .speed = speed,
          .sharedDisplacesCache = true,
          .hasDependentLaunch = capability >= 90,
          .maxClusterBlocks = capability == 90 || capability == 100 ? 8 : 1,
          .matrixUnit =
              capability >= 80 ? MatrixUnit::Ampere : MatrixUnit::None,
          .hasAsyncCopy = capability >= 80,
          .hasMatrixLoads = true,
          .hasWarpgroups = capability == 90};
}

static Target amd(const char *arch, MatrixUnit matrixUnit, int waveSize,
                  int computeUnits, int wavesPerUnit, int ldsKiB, Speed speed) {
  return {.arch = arch,
          .backend = Backend::ROCDL,
          .subgroupSize = waveSize,
          .computeUnits = computeUnits,
          .threadsPerUnit = wavesPerUnit * waveSize,
          .sharedBytes = ldsKiB << 10,
          .speed = speed,
          .matrixUnit = matrixUnit};
}

/// Checks the suffixes of an AMD target id, as in gfx90a:sramecc+:xnack-.
static llvm::Error checkFeatures(llvm::StringRef arch) {
  auto [chip, suffixes] = arch.split(':');
  if (chip == arch)
    return llvm::Error::success();
  if (!chip.starts_with("gfx9"))
    return makeError(ErrorKind::InvalidArgument, "unknown architecture '" +
                                                     arch + "'; " + chip +
                                                     " takes no suffix");
  llvm::SmallVector<llvm::StringRef> unset = {"sramecc", "xnack"};
  for (llvm::StringRef suffix : llvm::split(suffixes, ':')) {
    bool hasSign = suffix.ends_with("+") || suffix.ends_with("-");
    if (!hasSign || !llvm::is_contained(unset, suffix.drop_back()))
      return makeError(ErrorKind::InvalidArgument,
                       "bad suffix ':" + suffix + "' in '" + arch + "'; " +
                           chip +
                           " takes :sramecc and :xnack, each at most once and "
                           "followed by + or -");
    llvm::erase(unset, suffix.drop_back());
  }
  return llvm::Error::success();
}

llvm::Expected<Target> tenon::lookUpTarget(llvm::StringRef arch) {
  using enum MatrixUnit;
  // Each record describes the best-known card of its chip.
  const Target targets[] = {
      nvidia(75, 40, 1024, 64, {320, 8100, 65000, 250}),          // T4
      nvidia(80, 108, 2048, 163, {2039, 19500, 312000, 9700}),    // A100
      nvidia(86, 82, 1536, 99, {936, 35600, 71000, 560}),         // RTX 3090
      nvidia(89, 128, 1536, 99, {1008, 82600, 165000, 1290}),     // RTX 4090
      nvidia(90, 132, 2048, 227, {3350, 67000, 989000, 33500}),   // H100 SXM
      nvidia(100, 148, 2048, 227, {8000, 75000, 2250000, 37000}), // B200
      nvidia(120, 170, 1536, 99, {1792, 104800, 209500, 1640}),   // RTX 5090
      // MI50, MI100, one die of an MI250X, MI300X and MI355X
      amd("gfx906", None, 64, 60, 40, 64, {1024, 13300, 0, 6600}),
      amd("gfx908", CDNA1, 64, 120, 40, 64, {1228, 23100, 184600, 11500}),
      amd("gfx90a", CDNA2, 64, 110, 32, 64, {1638, 23900, 191500, 23900}),
      amd("gfx942", CDNA3, 64, 304, 32, 64, {5300, 163400, 1307400, 81700}),
      amd("gfx950", CDNA4, 64, 256, 32, 160, {8000, 157300, 2516600, 78600}),
      // RX 7900 XTX and RX 9070 XT. A block runs on a pair of RDNA's compute
      // units, and HIP counts pairs.
      amd("gfx1100", RDNA3, 32, 96 / 2, 64, 64, {960, 61400, 122800, 960}),
      amd("gfx1201", RDNA4, 32, 64 / 2, 64, 64, {640, 48700, 194600, 760}),
  };
  for (Target target : targets) {
    if (target.arch != arch.split(':').first)
      continue;
    if (llvm::Error error = checkFeatures(arch))
      return error;
    target.arch = arch;
    return target;
  }

  auto names = llvm::map_range(
      targets, [](const Target &target) { return target.arch; });
  return makeError(ErrorKind::InvalidArgument, "unknown architecture '" + arch +
                                                   "'; Tenon knows " +
                                                   llvm::join(names, ", "));
}
