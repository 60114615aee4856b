//===- KernelBuilder.h - Writes one gpu.func --------------------*- C++ -*-===//
//
// Generators compute with three kinds of number:
//
//   int          known now; a C++ loop over it is unrolled in the kernel
//   AffineExpr   known to the plan; `param` passes it to the kernel
//   Int          known to a thread
//
// Arithmetic on Ints emits nothing. An Int becomes ops, once, when a load or a
// comparison needs it, so that `row * stride + 3` can end as an immediate
// offset and the order of the IR does not depend on the C++ compiler.
//
// A condition is an i1 Value, or null if it is certain to hold.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_KERNELBUILDER_H
#define TENON_CODEGEN_EMIT_KERNELBUILDER_H

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

#include <variant>

namespace tenon {

/// An index that a thread computes. Dividends are never negative, and have
/// negative terms only if the divisor is a constant power of two.
class Int {
public:
  Int() = default;
  explicit Int(mlir::AffineExpr expr) : expr(expr) {}

  mlir::AffineExpr getExpr() const { return expr; }
  std::optional<int64_t> getConstant() const;
  /// A number that this is a multiple of; 0 if this is 0.
  int64_t getDivisor() const { return expr.getLargestKnownDivisor(); }
  /// The part that is computed, and the constant that is added to it.
  std::pair<Int, int64_t> splitConstant() const;
  /// Quotient and remainder. Neighbours' differ by constants wherever that can
  /// be seen: 32 x + 11 by 8 gives 4 x + 1 and 3.
  std::pair<Int, Int> divide(int64_t divisor) const;

  Int operator+(Int rhs) const { return Int(expr + rhs.expr); }
  Int operator-(Int rhs) const { return Int(expr - rhs.expr); }
  Int operator*(Int rhs) const { return Int(expr * rhs.expr); }
  Int operator/(Int rhs) const { return Int(expr.floorDiv(rhs.expr)); }
  Int operator%(Int rhs) const { return Int(expr % rhs.expr); }
  Int operator+(int64_t rhs) const { return Int(expr + rhs); }
  Int operator-(int64_t rhs) const { return Int(expr - rhs); }
  Int operator*(int64_t rhs) const { return Int(expr * rhs); }
  Int operator/(int64_t rhs) const { return Int(expr.floorDiv(rhs)); }
  Int operator%(int64_t rhs) const { return Int(expr % rhs); }

private:
  mlir::AffineExpr expr; ///< Over the leaves of its builder.
};

using Values = llvm::SmallVector<mlir::Value>;

/// A map from the specialisation's symbols to `exprs`.
mlir::AffineMap getHostMap(llvm::ArrayRef<mlir::AffineExpr> exprs,
                           mlir::MLIRContext *context);

class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts a function in `module`, with a parameter for each of `operands`.
  KernelBuilder(mlir::gpu::GPUModuleOp module, llvm::StringRef name,
                mlir::ValueRange operands, const Target &target,
                unsigned indexBits);

  const Target &getTarget() const { return target; }

  //===--- The launch ---===//

  /// What the host needs to launch the function.
  struct Launch {
    int threads = 0, sharedBytes = 0;
    mlir::AffineExpr blocks, splits, scratchBytes, mailboxBytes;
    llvm::SmallVector<mlir::AffineExpr> sizes;
    llvm::SmallVector<mlir::Attribute> tensorMaps;
  };

  mlir::AffineExpr host(const Size &size);
  /// Launches `blocks` x `splits` blocks of `threads`.
  void setGrid(int threads, mlir::AffineExpr blocks, mlir::AffineExpr splits);
  /// Runs the splits of each block as a cluster; there are `splits` of them.
  void setCluster(int splits);
  /// Runs each `blocks` neighbouring blocks as a cluster.
  void setClusterOfBlocks(int blocks);
  /// Asks the backend to leave room for so many blocks on a unit.
  void setOccupancy(int blocks);
  Launch finish();

  /// The parameter for one of the operands, or the address of a constant.
  mlir::Value lookUp(mlir::Value value);
  /// These return 16-byte aligned pointers. A kernel has at most one scratch
  /// buffer, and gets the same mailbox each time.
  mlir::Value allocateShared(int bytes);
  mlir::Value allocateScratch(mlir::AffineExpr bytes);
  mlir::Value allocateMailbox(mlir::AffineExpr bytes);
  /// The address of a tensor map of `operand`; see TensorMapAttr.
  mlir::Value addTensorMap(mlir::Value operand, int elementBytes,
                           llvm::ArrayRef<mlir::AffineExpr> box,
                           llvm::ArrayRef<mlir::AffineExpr> geometry,
                           bool roundsToTF32);
  /// Says that nothing before this point touches global memory, so that it can
  /// run while the previous kernel ends.
  void endPreamble();

  //===--- Indices ---===//

  Int thread() const { return threadId; }
  Int block() const { return blockId; }
  Int split() const { return splitId; }
  Int constant(int64_t value) { return Int(getAffineConstantExpr(value)); }
  Int param(mlir::AffineExpr value);
  Int param(const Size &size) { return param(host(size)); }
  /// A `param` that is passed even if it is a constant, so that launches which
  /// differ only in that share a kernel.
  Int argument(mlir::AffineExpr value);
  /// An integer value of any width, or the low bits of a pointer.
  Int toInt(mlir::Value value);
  /// `index` as one value, into which no later arithmetic looks.
  Int seal(Int index) { return toInt(emit(index)); }
  Int min(Int lhs, Int rhs);
  Int select(mlir::Value condition, Int ifTrue, Int ifFalse);
  mlir::Value emit(Int index);

  mlir::Value less(Int lhs, Int rhs);
  mlir::Value equal(Int lhs, int64_t rhs);
  mlir::Value both(mlir::Value lhs, mlir::Value rhs);

  //===--- Scalars and memory ---===//

  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value zero(mlir::Type type);
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, mlir::Value value,
                      int64_t constant);
  mlir::Value select(mlir::Value condition, mlir::Value ifTrue,
                     mlir::Value ifFalse);
  /// To another width of float, or of integer. i1 counts as 0 or 1. A vector of
  /// 8- or 4-bit floats is widened with fewer instructions than its elements.
  mlir::Value convert(mlir::Value value, mlir::Type type);
  /// The bits of a scalar or vector as another of the same size.
  mlir::Value bitcast(mlir::Value value, mlir::Type type);
  /// `value`, which `type` holds exactly. Widening the result again is free.
  mlir::Value narrowExactly(mlir::Value value, mlir::Type type);
  /// A scalar's bits as one or two i32s, and back.
  Values toWords(mlir::Value value);
  mlir::Value fromWords(mlir::ValueRange words, mlir::Type type);
  mlir::Value toVector(mlir::ValueRange elements);
  Values toElements(mlir::Value vector);

  /// i8 for i1 and the 8-bit floats, which LLVM lacks; otherwise `type`.
  mlir::Type getStorageType(mlir::Type type);
  mlir::Value toStorage(mlir::Value value);
  mlir::Value fromStorage(mlir::Value value, mlir::Type type);

  /// The address of element `index` of an array of `type`.
  mlir::Value advance(mlir::Value pointer, mlir::Type type, Int index);
  /// The same place in the shared memory of another block of the cluster.
  mlir::Value inBlockOfCluster(mlir::Value shared, Int block);
  mlir::Value load(mlir::Type type, mlir::Value array, Int index);
  void store(mlir::Value value, mlir::Value array, Int index);
  /// `count` elements of `type`, in as few accesses as `alignment` allows.
  Values loadLanes(mlir::Type type, int count, mlir::Value address,
                   int64_t alignment);
  void storeLanes(mlir::ValueRange lanes, mlir::Value address,
                  int64_t alignment);

  //===--- Control ---===//

  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// The result of `body` if `condition` holds, else `otherwise`.
  Values when(mlir::Value condition, mlir::ValueRange otherwise,
              llvm::function_ref<Values()> body);
  void either(mlir::Value condition, llvm::function_ref<void()> ifTrue,
              llvm::function_ref<void()> ifFalse);
  /// With no `types`, `ifFalse` may be null.
  Values either(mlir::Value condition, mlir::TypeRange types,
                llvm::function_ref<Values()> ifTrue,
                llvm::function_ref<Values()> ifFalse);
  /// A loop in the kernel, which carries `values` through `body`.
  Values loop(Int begin, Int end, Int step, mlir::ValueRange values,
              llvm::function_ref<Values(Int, mlir::ValueRange)> body);
  void loop(Int begin, Int end, Int step, llvm::function_ref<void(Int)> body);

  Values loopWhile(mlir::ValueRange values,
                   llvm::function_ref<mlir::Value(mlir::ValueRange)> condition,
                   llvm::function_ref<Values(mlir::ValueRange)> body);

  /// These must be reached by the whole block or subgroup.
  void barrier();
  void clusterBarrier(bool relaxed = false);
  mlir::Value shuffleXor(mlir::Value value, Int mask);
  /// What `lane` of the subgroup has.
  mlir::Value shuffleFrom(mlir::Value value, Int lane);
  mlir::Value anyInSubgroup(mlir::Value condition);

  /// Whether `value` was emitted where the next op can use it.
  bool canUse(mlir::Value value);

private:
  /// What a symbol of an Int stands for: a value, or the lesser of two Ints.
  using Leaf = std::variant<mlir::Value, std::pair<Int, Int>>;

  Int addLeaf(Leaf leaf);
  /// What the host passes as `leaf`; null if it is no argument.
  mlir::AffineExpr findArgument(mlir::AffineExpr leaf) const;
  mlir::Value divideByArgument(mlir::Value dividend, mlir::AffineExpr divisor);
  mlir::Value emitUncached(mlir::AffineExpr expr);
  mlir::Value addPointerParameter(unsigned position);

  const Target &target;
  mlir::gpu::GPUFuncOp func;
  mlir::Type indexType;
  Launch launch;
  unsigned numOperands; ///< The parameters for inputs and results.
  Int threadId, blockId, splitId;

  llvm::SmallVector<Leaf> leaves;
  mlir::Value mailbox;
  WaitPreviousOp waitPrevious;
  llvm::DenseMap<mlir::Value, mlir::Value> pointers, exactSources;
  llvm::DenseMap<mlir::AffineExpr, Int> params;
  llvm::DenseMap<std::pair<mlir::AffineExpr, mlir::AffineExpr>, Int> minima;
  llvm::DenseMap<mlir::AffineExpr, mlir::Value> emitted;
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Type, mlir::AffineExpr>,
                 mlir::Value>
      addresses;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_KERNELBUILDER_H
