//===- Instructions.h - Hopper's asynchronous engines -----------*- C++ -*-===//
//
// Thin wrappers of PipelineOps.td. Bulk copies and warpgroup products run
// beside the threads that start them, and meet in shared memory, in swizzled
// lines.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_HOPPER_INSTRUCTIONS_H
#define TENON_CODEGEN_TILE_HOPPER_INSTRUCTIONS_H

#include "Emit/Evaluator.h"
#include "Tile/Hopper/BulkFeed.h"

namespace tenon::hopper {

/// What `word` is in the warp's first lane.
mlir::Value getFirstLane(KernelBuilder &k, mlir::Value word);
/// This warp's number, in a form that ptxas knows to be the same in each lane.
Int getWarp(KernelBuilder &k);
/// Runs `body` in one lane of the warp, always the same.
void inOneLane(KernelBuilder &k, llvm::function_ref<void()> body);
void syncWarp(KernelBuilder &k);
/// Hands this warpgroup's registers above `count` back, or takes more.
void releaseRegisters(KernelBuilder &k, int count);
void claimRegisters(KernelBuilder &k, int count);

/// Shared memory that starts at an atom.
mlir::Value allocateAtoms(KernelBuilder &k, int bytes);

/// Barriers in shared memory. A phase ends when it has all its arrivals and all
/// the bytes that it expects. Phase -1 has ended from the start.
class Barriers {
public:
  Barriers(KernelBuilder &k, int count, int arrivals);

  /// By one thread, before a barrier of all that use them.
  void initialize() const;
  /// Waits for the end of `phase`, which must be the current or the last one.
  void wait(Int index, Int phase) const;
  void arrive(Int index) const;
  void arriveInBlock(Int index, Int block) const;
  void arriveAndExpect(Int index, Int bytes) const;
  mlir::Value getAddress(Int index) const;

private:
  KernelBuilder &k;
  int count, arrivals;
  mlir::Value memory;
};

/// One matrix of a batch.
struct BatchIndex {
  Int flat;
  Point point;
};

/// A batch of matrices that is copied in boxes. A box starts so many elements
/// `along` a row, and so many rows `down`. What it has outside the matrix is
/// loaded as zeros, and not stored.
class BulkTensor {
public:
  struct Boxes {
    mlir::AffineExpr lines;
    bool roundsToTF32 = false;
    /// If set, the tensor is one matrix, and the batch has a *window* of so
    /// many of its rows from each row on. A box that starts above a window
    /// starts with zeros, whatever lies there.
    int window = 0;
  };

  /// `sizes` and `strides` count elements of `type`, and `strides` lacks that
  /// of the innermost axis. The batch is one axis.
  BulkTensor(KernelBuilder &k, mlir::Value operand, mlir::Type type,
             const Boxes &boxes, mlir::AffineExpr offset,
             llvm::SmallVector<mlir::AffineExpr> sizes,
             llvm::SmallVector<mlir::AffineExpr> strides);
  static BulkTensor of(Evaluator &values, const BulkView &view,
                       const Boxes &boxes);

  void prefetchMap() const;
  /// The box and the count of its bytes go to the same addresses in each of the
  /// cluster's `blocks`, a mask; without one, only to this block.
  void load(Int along, Int down, const BatchIndex &matrix, mlir::Value lines,
            mlir::Value barrier, mlir::Value blocks) const;
  /// By a whole warp, once all who wrote `lines` have published them.
  void store(Int along, Int down, const BatchIndex &matrix,
             mlir::Value lines) const;

private:
  Values getCorner(Int along, Int down, const BatchIndex &matrix) const;

  KernelBuilder &k;
  mlir::Value map;
  const BulkView *view = nullptr; ///< If the batch has the kernel's own axes.
  Evaluator *values = nullptr;    ///< Likewise.
};

/// Lets the engines see what the warp has stored to shared memory.
void publishLines(KernelBuilder &k);
/// Waits until all but the warp's latest `pending` stores have read their
/// boxes.
void waitForStores(KernelBuilder &k, int pending);

/// A factor of one instruction: in shared memory, or else `held` in words.
struct GroupOperand {
  mlir::Type type;
  mlir::Value descriptor;
  bool isAlongSteps = true;
  Values held;
};

/// The matrix that starts `bytes` after `lines`.
GroupOperand describeMatrix(KernelBuilder &k, mlir::Type type,
                            mlir::Value lines, Int bytes, bool isAlongSteps);

/// A thread's share of the sums of a 64 x `n` matrix. Each 8 columns of a
/// warp's 16 rows lie as the sum of its own matrix instruction does.
mlir::Value zeroSums(KernelBuilder &k, mlir::Type type, int n);
/// Starts to add the products of the next 32 bytes along the reduced axis.
mlir::Value startProduct(KernelBuilder &k, const GroupOperand &lhs,
                         const GroupOperand &rhs, mlir::Value sums);
/// Groups the products that `body` starts.
void groupProducts(KernelBuilder &k, llvm::function_ref<void()> body);
/// Waits for all but the latest `pending` groups.
void waitForProducts(KernelBuilder &k, int pending);
/// The elements of `sums`, after a wait for all products.
Values readSums(KernelBuilder &k, mlir::Value sums);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_INSTRUCTIONS_H
