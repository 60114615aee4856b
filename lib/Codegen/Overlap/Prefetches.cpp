//===- Prefetches.cpp - Keeps memory busy after an early wave -------------===//
//
// When the wait ends, the first wave of blocks has its weights already. Nothing
// asks memory for more until those blocks are done and the next have started.
// So a few threads have the copy engine bring the next weights into L2.
//
//===----------------------------------------------------------------------===//

#include "Overlap/Overlap.h"

#include "tenon/Dialect/PipelineOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

constexpr int pieceBytes = 4096;
/// About what a unit's blocks hold in registers, and what memory could bring
/// it meanwhile. On an H100, twice as much is slower than none.
constexpr int64_t heldBytes = 100'000, prefetchedBytes = 48'000;

/// The bytes of an operand if they are known, aligned and all read; else 0.
static int64_t measure(KernelOp kernel, const Fusion &fusion, unsigned number) {
  LayoutAttr layout = kernel.getInputLayout(number);
  int64_t span = 1;
  for (auto [size, stride] :
       llvm::zip_equal(layout.getSizes(), layout.getStrides())) {
    if (!size.isConstant() || !stride.isConstant() || stride.getFactor() < 0)
      return 0;
    span += (size.max() - 1) * stride.max();
  }
  Value tensor = kernel.getBody().getArgument(number);
  span *= getByteSize(getElementTypeOrSelf(tensor));

  int64_t unread = span;
  for (const Node &node : fusion.nodes)
    if (node.kind == Node::Kind::Load && node.access.tensor == tensor &&
        node.operands.empty() && unread > 0)
      unread -= fusion.getFootprint(node.access).min();
  return layout.getAlignment() >= 16 && unread <= 0 ? span : 0;
}

static Value word(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

/// Goes on in the first thread of each of the first `blocks`, and returns the
/// block's number.
static Value enterFirstThreads(ImplicitLocOpBuilder &b, int64_t blocks) {
  auto narrow = [&](Value id) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), id);
  };
  Value block = narrow(gpu::BlockIdOp::create(b, gpu::Dimension::x));
  Value split = narrow(gpu::BlockIdOp::create(b, gpu::Dimension::y));
  Value thread = narrow(gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  Value others = arith::OrIOp::create(b, split, thread);
  Value isFirst =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, others, word(b, 0));
  Value isEarly = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, block,
                                        word(b, blocks));
  auto branch =
      scf::IfOp::create(b, arith::AndIOp::create(b, isFirst, isEarly));
  b.setInsertionPointToStart(branch.thenBlock());
  return block;
}

void tenon::prefetchNextWave(KernelOp kernel, const Fusion &fusion,
                             ArrayRef<int32_t> operands, LaunchOp launch,
                             WaitPreviousOp wait, const Target &target) {
  SmallVector<double> sizes;
  for (int32_t number : operands)
    sizes.push_back(static_cast<double>(measure(kernel, fusion, number)));
  double total = llvm::sum_of(sizes);
  int64_t blocks = target.computeUnits;
  if (total <= static_cast<double>(blocks * heldBytes))
    return;

  ImplicitLocOpBuilder b(wait.getLoc(), wait->getNextNode());
  Value block = enterFirstThreads(b, blocks);
  // The blocks advance through all operands alike.
  for (auto [number, size] : llvm::zip_equal(operands, sizes)) {
    auto getPiece = [&](int64_t bytesPerUnit) {
      double share = static_cast<double>(blocks * bytesPerUnit) / total;
      return static_cast<int64_t>(size * std::min(share, 1.0) / pieceBytes);
    };
    int64_t begin = getPiece(heldBytes);
    int64_t end = getPiece(heldBytes + prefetchedBytes);
    if (begin == end)
      continue;
    Value first = arith::AddIOp::create(b, block, word(b, begin));
    Value last = word(b, end);
    auto loop = scf::ForOp::create(b, first, last, word(b, blocks));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    Value start = wait->getBlock()->getArgument(number);
    Value piece = LLVM::GEPOp::create(
        b, start.getType(), LLVM::LLVMArrayType::get(b.getI8Type(), pieceBytes),
        start, loop.getInductionVar());
    BulkPrefetchOp::create(b, piece, pieceBytes);
  }
}
