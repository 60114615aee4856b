//===- Target.h - What the compiler knows of a chip -------------*- C++ -*-===//

#ifndef TENON_PLAN_TARGET_H
#define TENON_PLAN_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace tenon {

/// What turns a scheduled kernel into a binary.
enum class Backend : uint8_t { NVVM, ROCDL, Sim, CheckedSim };

/// The family of a chip's matrix instructions.
enum class MatrixUnit : uint8_t {
  None,
  Ampere,
  Hopper,
  CDNA1,
  CDNA2,
  CDNA3,
  CDNA4,
  RDNA3,
  RDNA4,
};

/// The pair of 8-bit floats that a chip has instructions for.
enum class Float8 : uint8_t {
  None,
  OCP,  ///< f8E4M3FN and f8E5M2.
  FNUZ, ///< f8E4M3FNUZ and f8E5M2FNUZ.
};

/// The maker's rates. The prices that times are estimated by multiply them.
struct Speed {
  int gigabytesPerSecond = 0;
  int gigaflops = 0;       ///< In f32, without matrix instructions.
  int matrixGigaflops = 0; ///< With them, from f16 into f32.
  int doubleGigaflops = 0; ///< In f64, without them.
  /// In f64, with them. It is 0 where they gain nothing, and are not used.
  int doubleMatrixGigaflops = 0;

  auto operator<=>(const Speed &) const = default;
};

/// What sets the cards of one chip apart, and the slices of one card. A figure
/// that a device does not report is 0.
struct Card {
  int computeUnits;
  int cacheBytes;
  double gigabytesPerSecond;
};

/// The figures that schedules are chosen by. A driver starts from the record
/// of its chip, and fits that to its card.
struct Target {
  std::string arch; ///< "sm_90", "gfx942", "gfx90a:sramecc+:xnack-".
  Backend backend;
  int subgroupSize;
  int computeUnits;
  int threadsPerUnit; ///< Resident at once.
  int sharedBytes;    ///< The most that one block can have.
  int cacheBytes;     ///< Of L2.
  Speed speed;
  int vectorBytes = 16;
  int cacheLineBytes = 128;
  int maxBlockThreads = 1024;
  /// Whether a unit's shared memory and its L1 cache divide one store.
  bool sharedDisplacesCache = false;
  /// Whether a kernel can start while the previous one of its stream drains.
  bool hasDependentLaunch = false;
  /// How many blocks can run as a cluster, which sees all their shared memory.
  int maxClusterBlocks = 1;
  MatrixUnit matrixUnit = MatrixUnit::None;
  /// Whether `tenon.async_copy` and `tenon.load_matrices` exist.
  bool hasAsyncCopy = false, hasMatrixLoads = false;
  /// Whether Hopper's bulk tensor copies and warpgroup instructions exist.
  bool hasWarpgroups = false;
  Float8 float8 = Float8::None;
  /// Whether to stop at assembly, for reading, short of what a driver loads.
  bool stopsAtAssembly = false;

  /// `arch` without its suffixes.
  llvm::StringRef getChip() const {
    return llvm::StringRef(arch).split(':').first;
  }
  bool isSimulated() const {
    return backend == Backend::Sim || backend == Backend::CheckedSim;
  }
  /// "sm_90", or "sim:sm_90" if it is simulated.
  std::string getName() const { return (isSimulated() ? "sim:" : "") + arch; }
  /// That of the chip which this one is a variant of, or else its own.
  std::string getFamilyName() const;

  /// Takes the card's figures. Each of its units computes as the record's do.
  void fitTo(const Card &card);

  auto operator<=>(const Target &) const = default;
};

/// The record of `arch`, with its vendor's backend. An AMD chip keeps the
/// feature suffixes that it was named with. The error lists the known names.
llvm::Expected<Target> lookUpTarget(llvm::StringRef arch);

} // namespace tenon

#endif // TENON_PLAN_TARGET_H
