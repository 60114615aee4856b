//===- GPU.cpp - What the backends for real GPUs share --------------------===//

#include "Target/GPU.h"

#include "Target/Common.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/Error.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;
using namespace tenon;
using LLVM::AtomicOrdering;

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static LogicalResult lowerSharedMemory(SharedMemoryOp op,
                                       PatternRewriter &rewriter) {
  constexpr StringLiteral name = "shared";
  auto module = op->getParentOfType<gpu::GPUModuleOp>();
  if (!module.lookupSymbol(name)) {
    OpBuilder::InsertionGuard guard(rewriter);
    rewriter.setInsertionPointToStart(module.getBody());
    LLVM::GlobalOp::create(rewriter, op.getLoc(),
                           LLVM::LLVMArrayType::get(rewriter.getI8Type(), 0),
                           /*isConstant=*/false, LLVM::Linkage::External, name,
                           Attribute(), /*alignment=*/16,
                           op.getType().getAddressSpace());
  }
  rewriter.replaceOpWithNewOp<LLVM::AddressOfOp>(op, op.getType(), name);
  return success();
}

/// NVPTX drops the ordering of an atomic, so the fences are explicit.
static void lowerAtomic(ArriveOp op, StringRef scope,
                        PatternRewriter &rewriter) {
  auto fence = [&] {
    if (op.getFenced())
      LLVM::FenceOp::create(rewriter, op.getLoc(), AtomicOrdering::acq_rel,
                            scope);
  };
  fence();
  Value old = LLVM::AtomicRMWOp::create(
      rewriter, op.getLoc(), LLVM::AtomicBinOp::add, op.getCounter(),
      op.getAmount(), AtomicOrdering::monotonic, scope);
  fence();
  rewriter.replaceOp(op, old);
}

static void lowerAtomic(PostOp op, StringRef scope, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<LLVM::StoreOp>(
      op, op.getWord(), op.getAddress(), /*alignment=*/8, /*isVolatile=*/false,
      /*isNonTemporal=*/false, /*isInvariantGroup=*/false,
      AtomicOrdering::monotonic, scope);
}

static void lowerAtomic(PeekOp op, StringRef scope, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<LLVM::LoadOp>(
      op, op.getType(), op.getAddress(), /*alignment=*/8, /*isVolatile=*/false,
      /*isNonTemporal=*/false, /*isInvariant=*/false,
      /*isInvariantGroup=*/false, AtomicOrdering::monotonic, scope);
}

namespace {
template <typename Op>
class AtomicLowering : public OpRewritePattern<Op> {
public:
  AtomicLowering(MLIRContext *context, StringRef scope)
      : OpRewritePattern<Op>(context), scope(scope) {}

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    lowerAtomic(op, scope, rewriter);
    return success();
  }

private:
  std::string scope;
};
} // namespace

void tenon::populateMemoryPatterns(RewritePatternSet &patterns,
                                   StringRef deviceScope) {
  patterns.add(lowerSharedMemory);
  patterns.add<AtomicLowering<ArriveOp>, AtomicLowering<PostOp>,
               AtomicLowering<PeekOp>>(patterns.getContext(), deviceScope);
}

//===----------------------------------------------------------------------===//
// Libraries
//===----------------------------------------------------------------------===//

const llvm::Function *tenon::findUndefinedFunction(const llvm::Module &module,
                                                   StringRef prefix) {
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        function.getName().starts_with(prefix))
      return &function;
  return nullptr;
}

llvm::Error tenon::linkBitcode(llvm::Module &module,
                               std::unique_ptr<llvm::Module> library) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  return captureErrors(module.getContext(), [&] {
    llvm::Linker::linkModules(
        module, std::move(library), llvm::Linker::LinkOnlyNeeded,
        [](llvm::Module &linked, const llvm::StringSet<> &imported) {
          llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
            return !imported.contains(value.getName());
          });
        });
  });
}

llvm::Error tenon::linkMathLibrary(llvm::Module &module,
                                   const MathLibrary &library) {
  const llvm::Function *needed = findUndefinedFunction(module, library.prefix);
  if (!needed)
    return llvm::Error::success();
  auto fail = [&](const llvm::Function *function, const Twine &problem) {
    return makeError(ErrorKind::Unsupported,
                     "the program needs " + function->getName() + " from " +
                         library.vendor + "'s " + library.name + ", but " +
                         library.path + " " + problem + "; " + library.advice);
  };

  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> bitcode =
      llvm::getLazyIRFileModule(library.path, diagnostic, module.getContext());
  if (!bitcode)
    return fail(needed, "cannot be read (" + diagnostic.getMessage() + ")");
  if (llvm::Error error = linkBitcode(module, std::move(bitcode)))
    return error;
  if (const auto *missing = findUndefinedFunction(module, library.prefix))
    return fail(missing, "does not define it");
  return llvm::Error::success();
}

std::string tenon::identifyMathLibrary(const std::string &path) {
  if (!llvm::sys::fs::is_regular_file(path))
    return "";
  auto file = llvm::MemoryBuffer::getFile(path);
  return file ? std::to_string(llvm::xxh3_64bits((*file)->getBuffer())) : "";
}
