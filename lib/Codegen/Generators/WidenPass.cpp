//===- WidenPass.cpp - Lets a kernel forget its exact class ---------------===//
//
// Choosing a tile takes a size to within 3%, but the code is rarely better for
// knowing it. So the classes of an octave that chose alike become one kernel:
//
//   s0[1281, 1312], s0[1313, 1344], ...   ->   s0[1025, 2048]
//
//===----------------------------------------------------------------------===//

#include "Generators/Generator.h"
#include "Generators/IndexWidth.h"
#include "Generators/KernelCopy.h"
#include "TargetPass.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {
#define GEN_PASS_DEF_WIDENKERNELSPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Up to this size an axis may fit one tile, whose code is then simpler.
constexpr int64_t largestTile = 256;

static Symbol getOctave(Symbol symbol) {
  auto end = static_cast<int64_t>(
      std::min<uint64_t>(llvm::PowerOf2Ceil(symbol.max), INT64_MAX));
  return {symbol.id, std::min(symbol.min, end / 2 + 1), end};
}

/// Outside tiles, the reduced length decides what a thread unrolls.
static SmallVector<Symbol> findNeedlesslyExact(const Fusion &fusion,
                                               Attribute schedule) {
  Axes axes(fusion.space.getParallelAxes());
  Size needed = 1;
  if (findFamily(schedule)->kind == Kind::Tiles)
    llvm::append_range(axes, fusion.space.getReducedAxes());
  else
    needed = fusion.getReducedSize();

  SmallVector<Symbol> symbols;
  for (AxisId axis : axes)
    if (Size size = fusion.space.getSize(axis); size.max() > largestTile)
      for (Symbol symbol : size.getSymbols())
        if (symbol != getOctave(symbol) &&
            !llvm::is_contained(needed.getSymbols(), symbol))
          symbols.push_back(symbol);
  return symbols;
}

namespace {
struct WidenKernelsPass
    : TargetPass<tenon::impl::WidenKernelsPassBase<WidenKernelsPass>> {
  using TargetPass::TargetPass;

  /// The nanoseconds with `symbols` at their largest, and whether indices are
  /// narrow. Both show what a kernel gains from its ranges. None if illegal.
  std::optional<std::pair<double, bool>>
  judge(const Fusion &fusion, Attribute schedule, ArrayRef<Symbol> symbols) {
    auto getValue = [&](const Symbol &symbol) {
      const Symbol *exact = std::ranges::find(symbols, symbol.id, &Symbol::id);
      return exact == symbols.end() ? symbol.max : exact->max;
    };
    auto pick = [&](const Size &size) {
      return model::evaluate(size, getValue);
    };
    std::unique_ptr<Generator> generator =
        makeGenerator(schedule, fusion, target);
    if (Verifier check(fusion, target); !generator->verify(check, schedule))
      return std::nullopt;
    return std::pair{
        time(generator->count(schedule, pick), getPrices(target)),
        fitsIn32Bits(fusion, generator->getLargestIndex(schedule))};
  }

  void widen(KernelOp kernel) {
    Attribute schedule = kernel.getScheduleAttr();
    std::optional<Fusion> exact =
        llvm::expectedToOptional(Fusion::tryAnalyze(kernel));
    if (!schedule || !exact)
      return;
    SmallVector<Symbol> symbols = findNeedlesslyExact(*exact, schedule);
    if (symbols.empty())
      return;

    KernelCopy copy(kernel, [&](Symbol symbol) {
      return llvm::is_contained(symbols, symbol) ? getOctave(symbol) : symbol;
    });
    std::optional<Fusion> wide =
        llvm::expectedToOptional(Fusion::tryAnalyze(copy.kernel));
    auto before = judge(*exact, schedule, symbols);
    if (!before || !wide || judge(*wide, schedule, symbols) != before)
      return;
    kernel.setLayoutsAttr(copy.kernel.getLayouts());
    kernel.getBody().takeBody(copy.kernel.getBody());
  }

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      widen(kernel);
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createWidenKernelsPass(const Target &target) {
  return std::make_unique<WidenKernelsPass>(target, WidenKernelsPassOptions());
}
