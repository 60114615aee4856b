//===- Lower.cpp - From gpu.func to ROCDL ---------------------------------===//

#include "Target/Common.h"
#include "Target/GPU.h"
#include "Target/Minifloats.h"
#include "Target/ROCDL/ROCDL.h"

#include "tenon/Dialect/KernelOps.h"

#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace tenon;

namespace {
class SubgroupAnyLowering : public OpRewritePattern<SubgroupAnyOp> {
public:
  SubgroupAnyLowering(MLIRContext *context, int waveSize)
      : OpRewritePattern(context), waveSize(waveSize) {}

  LogicalResult matchAndRewrite(SubgroupAnyOp op,
                                PatternRewriter &rewriter) const override {
    Type mask = rewriter.getIntegerType(waveSize);
    Value lanes =
        ROCDL::BallotOp::create(rewriter, op.getLoc(), mask, op.getCondition());
    Value none = LLVM::ZeroOp::create(rewriter, op.getLoc(), mask);
    rewriter.replaceOpWithNewOp<LLVM::ICmpOp>(op, LLVM::ICmpPredicate::ne,
                                              lanes, none);
    return success();
  }

private:
  int waveSize;
};
} // namespace

/// The default bound is 256 threads, and HIP refuses to launch a larger block.
static void setLaunchBounds(gpu::GPUFuncOp kernel) {
  int threads = kernel.getKnownBlockSize()->front();
  kernel->setAttr(
      ROCDL::ROCDLDialect::FlatWorkGroupSizeAttrHelper::getNameStr(),
      StringAttr::get(kernel.getContext(),
                      Twine(threads) + "," + Twine(threads)));
}

static Value widenFloat8(ImplicitLocOpBuilder &b, Value codes, bool isE5M2) {
  Type pair = VectorType::get(2, b.getF32Type());
  Value word = LLVM::ZExtOp::create(b, b.getI32Type(), codes);
  if (isE5M2)
    return ROCDL::CvtPkF32Bf8Op::create(b, pair, word, /*wordSel=*/false);
  return ROCDL::CvtPkF32Fp8Op::create(b, pair, word, /*wordSel=*/false);
}

static Value narrowToFloat8(ImplicitLocOpBuilder &b, Value real, bool isE5M2) {
  Type i32 = b.getI32Type();
  Value old = LLVM::ZeroOp::create(b, i32);
  if (isE5M2)
    return ROCDL::CvtPkBf8F32Op::create(b, i32, real, real, old,
                                        /*wordSel=*/false);
  return ROCDL::CvtPkFp8F32Op::create(b, i32, real, real, old,
                                      /*wordSel=*/false);
}

LogicalResult tenon::lowerToROCDL(gpu::GPUModuleOp module,
                                  const Target &target) {
  FailureOr<amdgpu::Chipset> chipset = amdgpu::Chipset::parse(target.getChip());
  if (failed(chipset))
    return emitError(module.getLoc()) << target.arch << " is not an AMD chip";

  for (auto function : module.getOps<gpu::GPUFuncOp>())
    if (function.getKnownBlockSize())
      setLaunchBounds(function);
  expandMinifloatConversions(module,
                             {target.float8, widenFloat8, narrowToFloat8});
  return convertToLLVM(module, [&](LLVMTypeConverter &types,
                                   RewritePatternSet &patterns) {
    populateGpuToROCDLConversionPatterns(types, patterns,
                                         gpu::amd::Runtime::HIP, *chipset);
    // ocml goes first: the back end's own sine and the like are inexact.
    populateMathToLLVMConversionPatterns(
        types, patterns, /*approximateLog1p=*/false, /*benefit=*/0);
    populateMemoryPatterns(patterns, "agent");
    populateMatrixToROCDLPatterns(patterns);
    patterns.add<SubgroupAnyLowering>(module.getContext(), target.subgroupSize);
  });
}
