//===- Verifier.h - Checks of a schedule's fields ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_VERIFIER_H
#define TENON_CODEGEN_GENERATORS_VERIFIER_H

#include "Emit/Splits.h"
#include "Fusion/Geometry.h"
#include "Tile/Chunks.h"

#include "tenon/Plan/MatrixInstruction.h"
#include "tenon/Plan/Target.h"

namespace tenon {

/// Each check returns whether it holds, and reports if not.
class Verifier {
public:
  /// Without `emitError` it reports nothing.
  Verifier(const Fusion &fusion, const Target &target,
           llvm::function_ref<mlir::InFlightDiagnostic()> emitError = {})
      : fusion(fusion), target(target), emitError(emitError) {}

  bool require(bool condition, const llvm::Twine &message) {
    if (!condition && emitError)
      emitError() << message;
    return condition;
  }

  bool isInRange(llvm::StringRef field, int value, int max) {
    return require(value >= 1 && value <= max,
                   field + " = " + llvm::Twine(value) + " must be from 1 to " +
                       llvm::Twine(max));
  }

  bool isPowerOfTwo(llvm::StringRef field, int value, int max,
                    int64_t min = 1) {
    return require(value >= min && value <= max && llvm::isPowerOf2_32(value),
                   field + " = " + llvm::Twine(value) +
                       " must be a power of two from " + llvm::Twine(min) +
                       " to " + llvm::Twine(max));
  }

  bool isBlockSize(int threads) {
    return isPowerOfTwo("threads", threads, target.maxBlockThreads,
                        target.subgroupSize);
  }

  bool fitsSharedMemory(llvm::StringRef fields, int bytes) {
    return require(bytes <= target.sharedBytes,
                   fields + " need " + llvm::Twine(bytes) +
                       " bytes of shared memory, but " + target.arch + " has " +
                       llvm::Twine(target.sharedBytes));
  }

  bool areSplits(Splits splits);
  /// Whether a product's splits are none, or the `chunks` that it may have.
  bool keepsChunks(const std::optional<Chunks> &chunks, Splits splits);

  /// Whether vectors divide `axis` or, with `peel`, fit into the lead's rows.
  /// The bound on what a thread unrolls keeps compile times sane.
  bool isVector(int vector, const Stream &stream, AxisId axis, bool peel,
                int maxVector = 16);

  /// Whether a subgroup may loop over so many sums of the instruction.
  bool hasEnoughSums(const MatrixInstruction &instruction, int count);
  /// Whether so many blocks that use the instruction fit on a unit.
  bool isOccupancy(int occupancy, int threads,
                   const MatrixInstruction &instruction);

  bool hasReduction(llvm::StringRef generator) {
    return require(!fusion.stages.empty() && fusion.getReducedSize() != 0,
                   generator + " needs a reduction that is not empty");
  }

  const Fusion &fusion;
  const Target &target;

private:
  llvm::function_ref<mlir::InFlightDiagnostic()> emitError;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_VERIFIER_H
