//===- Target.cpp - The chips that Tenon knows ----------------------------===//

#include "tenon/Plan/Target.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace tenon;

std::string Target::getFamilyName() const {
  Target first = *this;
  first.arch = llvm::StringSwitch<llvm::StringRef>(arch)
                   .Case("sm_87", "sm_86")
                   .Cases({"sm_103", "sm_110"}, "sm_100")
                   .Case("sm_121", "sm_120")
                   .Default(arch);
  return first.getName();
}

/// To three digits, as makers quote it.
static int roundRate(double rate) {
  double step = std::pow(10, std::max(std::floor(std::log10(rate)) - 2, 0.0));
  return static_cast<int>(std::round(rate / step) * step);
}

void Target::fitTo(const Card &card) {
  for (int *rate : {&speed.gigaflops, &speed.matrixGigaflops,
                    &speed.doubleGigaflops, &speed.doubleMatrixGigaflops})
    *rate = llvm::divideCeilSigned(int64_t{*rate} * card.computeUnits,
                                   int64_t{computeUnits});
  computeUnits = card.computeUnits;
  if (card.cacheBytes > 0)
    cacheBytes = card.cacheBytes;
  if (card.gigabytesPerSecond >= 1)
    speed.gigabytesPerSecond = roundRate(card.gigabytesPerSecond);
}

static Target nvidia(int capability, int multiprocessors, int threadsPerUnit,
                     int sharedKiB, int cacheMiB, Speed speed) {
  return {.arch = "sm_" + std::to_string(capability),
          .backend = Backend::NVVM,
          .subgroupSize = 32,
          .computeUnits = multiprocessors,
          .threadsPerUnit = threadsPerUnit,
          .sharedBytes = sharedKiB << 10,
          .cacheBytes = cacheMiB << 20,
          .speed = speed,
          .sharedDisplacesCache = true,
          .hasDependentLaunch = capability >= 90,
          .maxClusterBlocks = capability >= 90 && capability < 120 ? 8 : 1,
          .matrixUnit = capability == 90   ? MatrixUnit::Hopper
                        : capability >= 80 ? MatrixUnit::Ampere
                                           : MatrixUnit::None,
          .hasAsyncCopy = capability >= 80,
          .hasMatrixLoads = true,
          .hasWarpgroups = capability == 90,
          .float8 = capability >= 89 ? Float8::OCP : Float8::None};
}

static Float8 getAmdFloat8(MatrixUnit unit) {
  if (unit == MatrixUnit::CDNA4 || unit == MatrixUnit::RDNA4)
    return Float8::OCP;
  return unit == MatrixUnit::CDNA3 ? Float8::FNUZ : Float8::None;
}

static Target amd(const char *arch, MatrixUnit matrixUnit, int waveSize,
                  int computeUnits, int wavesPerUnit, int ldsKiB, int cacheMiB,
                  Speed speed) {
  return {.arch = arch,
          .backend = Backend::ROCDL,
          .subgroupSize = waveSize,
          .computeUnits = computeUnits,
          .threadsPerUnit = wavesPerUnit * waveSize,
          .sharedBytes = ldsKiB << 10,
          .cacheBytes = cacheMiB << 20,
          .speed = speed,
          .matrixUnit = matrixUnit,
          .float8 = getAmdFloat8(matrixUnit)};
}

/// A block runs on a pair of RDNA's compute units, and HIP counts pairs.
static Target radeon(const char *arch, MatrixUnit matrixUnit, int computeUnits,
                     int cacheMiB, Speed speed) {
  return amd(arch, matrixUnit, 32, computeUnits / 2, 64, 64, cacheMiB, speed);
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
      // T4, A100, RTX 3090, AGX Orin, RTX 4090 and H100 SXM
      nvidia(75, 40, 1024, 64, 4, {320, 8100, 65000, 250}),
      nvidia(80, 108, 2048, 163, 40, {2039, 19500, 312000, 9700, 19500}),
      nvidia(86, 82, 1536, 99, 6, {936, 35600, 71000, 560}),
      nvidia(87, 16, 1536, 163, 4, {205, 5300, 42600, 83}),
      nvidia(89, 128, 1536, 99, 72, {1008, 82600, 165000, 1290}),
      nvidia(90, 132, 2048, 227, 50, {3350, 67000, 989000, 33500, 67000}),
      nvidia(100, 148, 2048, 227, 126, {8000, 75000, 2250000, 37000}), // B200
      nvidia(103, 148, 2048, 227, 126, {8000, 75000, 2250000, 1200}),  // B300
      nvidia(110, 20, 1536, 227, 32, {273, 8100, 258000, 126}),     // AGX Thor
      nvidia(120, 170, 1536, 99, 96, {1792, 104800, 209500, 1640}), // RTX 5090
      nvidia(121, 48, 1536, 99, 24, {273, 31000, 124000, 480}),     // GB10
      // MI50, MI100, one die of an MI250X, MI300X and MI355X
      amd("gfx906", None, 64, 60, 40, 64, 4, {1024, 13300, 0, 6600}),
      amd("gfx908", CDNA1, 64, 120, 40, 64, 8, {1228, 23100, 184600, 11500}),
      amd("gfx90a", CDNA2, 64, 110, 32, 64, 8,
          {1638, 23900, 191500, 23900, 47900}),
      amd("gfx942", CDNA3, 64, 304, 32, 64, 4,
          {5300, 163400, 1307400, 81700, 163400}),
      amd("gfx950", CDNA4, 64, 256, 32, 160, 4,
          {8000, 157300, 2516600, 78600, 78600}),
      radeon("gfx1030", None, 80, 4, {512, 23000, 0, 1440}),      // RX 6900 XT
      radeon("gfx1031", None, 40, 3, {384, 13200, 0, 830}),       // RX 6700 XT
      radeon("gfx1032", None, 32, 2, {256, 10600, 0, 660}),       // RX 6600 XT
      radeon("gfx1033", None, 8, 1, {88, 1600, 0, 100}),          // Steam Deck
      radeon("gfx1034", None, 16, 1, {144, 5800, 0, 360}),        // RX 6500 XT
      radeon("gfx1035", None, 12, 2, {102, 3700, 0, 230}),        // 680M
      radeon("gfx1036", None, 2, 1, {83, 560, 0, 35}),            // Ryzen 7000
      radeon("gfx1100", RDNA3, 96, 6, {960, 61400, 122800, 960}), // RX 7900 XTX
      radeon("gfx1101", RDNA3, 60, 4, {624, 37300, 74600, 580}),  // RX 7800 XT
      radeon("gfx1102", RDNA3, 32, 2, {288, 21700, 43500, 340}),  // RX 7600
      radeon("gfx1103", RDNA3, 12, 2, {90, 8300, 16600, 130}),    // 780M
      radeon("gfx1150", RDNA3, 16, 2, {120, 11900, 23800, 190}),  // 890M
      radeon("gfx1151", RDNA3, 40, 2, {256, 29700, 59400, 460}),  // 8060S
      radeon("gfx1152", RDNA3, 8, 1, {120, 6100, 12300, 96}),     // 860M
      radeon("gfx1153", RDNA3, 4, 1, {120, 3000, 5900, 46}),      // 840M
      radeon("gfx1200", RDNA4, 32, 4, {320, 25600, 102600, 400}), // RX 9060 XT
      radeon("gfx1201", RDNA4, 64, 8, {640, 48700, 194600, 760}), // RX 9070 XT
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
