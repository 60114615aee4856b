//===- Trial.h - Two kernels as one, on trial -------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_TRIAL_H
#define TENON_CODEGEN_FUSION_TRIAL_H

#include "tenon/Dialect/KernelOps.h"

namespace tenon {

/// One kernel that does the work of `first` and then of `second`, in the
/// `place` of one of them. It is erased again unless it is committed.
class Trial {
public:
  Trial(KernelOp first, KernelOp second, KernelOp place);
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial() {
    if (!isCommitted)
      merged.erase();
  }

  KernelOp get() const { return merged; }
  KernelOp commit();

private:
  KernelOp first, second, merged;
  llvm::SmallVector<mlir::Value> replaced; ///< The results still needed.
  bool isCommitted = false;
};

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_TRIAL_H
