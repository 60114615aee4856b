//===- Tuning.cpp - Schedules that are found by timing --------------------===//
//
// A product has millions of legal schedules, so tuning climbs from the model's
// choice in steps. A step changes one field, and a second if legality needs it:
//
//   row<threads = 256, lanes = 256>  ->  row<threads = 256, lanes = 128>
//                                        row<threads = 128, lanes = 128>
//
//===----------------------------------------------------------------------===//

#include "Schedule/Tuning.h"

#include "Schedule/Matrix/Product.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace tenon;

/// Kernels with equal ops and layouts have one name. Layouts include the ids of
/// their symbols, which depend on the program's other sizes.
static std::string nameKernel(KernelOp kernel) {
  Attribute schedule = kernel.getScheduleAttr();
  kernel.removeScheduleAttr();
  std::string text;
  llvm::raw_string_ostream os(text);
  kernel->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  kernel.setScheduleAttr(schedule);
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)));
}

static ScopedDiagnosticHandler silence(MLIRContext *context) {
  return {context, [](Diagnostic &) {}};
}

void tenon::applyTunings(func::FuncOp function, const Target &target,
                         Tunings tunings) {
  ScopedDiagnosticHandler silent = silence(function.getContext());
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    std::string text = tunings(nameKernel(kernel));
    if (text.empty())
      continue;
    Attribute schedule = parseAttribute(text, function.getContext());
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (schedule && succeeded(fusion) && isLegal(schedule, *fusion, target))
      kernel.setScheduleAttr(schedule);
  }
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static SmallVector<int> vary(int count) {
  return {count / 2, count * 2, count * 3 / 4, count * 3 / 2};
}

static SmallVector<bool> vary(bool flag) { return {!flag}; }

static SmallVector<Combine> vary(Combine) {
  return {Combine::Fenced, Combine::Tagged, Combine::Vote, Combine::Cluster};
}

namespace {
/// A schedule that differs from another in the field with this index.
struct Step {
  size_t field;
  Attribute schedule;
};
} // namespace

template <typename Schedule, typename... Fields>
static SmallVector<Step> varyEach(Schedule from, Fields... fields) {
  SmallVector<Step> steps;
  size_t index = 0;
  auto varyField = [&](auto &field) {
    auto original = field;
    for (auto value : vary(original)) {
      field = value;
      if (value != original)
        steps.push_back({index, Schedule::get(from.getContext(), fields...)});
    }
    field = original;
    ++index;
  };
  (varyField(fields), ...);
  return steps;
}

/// Legal or not.
static SmallVector<Step> listSteps(Attribute schedule) {
  return TypeSwitch<Attribute, SmallVector<Step>>(schedule)
      .Case([](MapScheduleAttr s) {
        return varyEach(s, s.getThreads(), s.getVector(), s.getRows(),
                        s.getUnroll(), s.getPeel());
      })
      .Case([](RowScheduleAttr s) {
        return varyEach(s, s.getThreads(), s.getLanes(), s.getVector(),
                        s.getUnroll(), s.getRows(), s.getColumns(), s.getPeel(),
                        s.getSplits(), s.getCombine(), s.getEarlyExit(),
                        s.getOccupancy());
      })
      .Case([](ColumnScheduleAttr s) {
        return varyEach(s, s.getThreads(), s.getLanes(), s.getVector(),
                        s.getUnroll(), s.getColumns(), s.getPeel(),
                        s.getSplits(), s.getCombine());
      })
      .Case([](TileScheduleAttr s) {
        return varyEach(s, s.getM(), s.getN(), s.getK(), s.getThreadM(),
                        s.getThreadN(), s.getSlices(), s.getStages(),
                        s.getSplits(), s.getOccupancy(), s.getBand(),
                        s.getFringeM(), s.getFringeN());
      })
      .Case([](MmaScheduleAttr s) {
        return varyEach(s, s.getM(), s.getN(), s.getK(), s.getSubgroupM(),
                        s.getSubgroupN(), s.getSlices(), s.getStages(),
                        s.getSplits(), s.getOccupancy(), s.getBand(),
                        s.getRealign());
      })
      .Case([](SkinnyScheduleAttr s) {
        return varyEach(s, s.getThreads(), s.getSlices(), s.getRows(),
                        s.getColumns(), s.getVector(), s.getUnroll(),
                        s.getFold(), s.getPeel(), s.getStream(), s.getSplits(),
                        s.getOccupancy());
      })
      .Case([](WarpgroupScheduleAttr s) {
        return varyEach(s, s.getM(), s.getN(), s.getConsumers(), s.getTeams(),
                        s.getStages(), s.getClusterM(), s.getClusterN(),
                        s.getBand(), s.getSplits(), s.getRepackM(),
                        s.getRepackN());
      })
      .Case([](BatchScheduleAttr s) {
        return varyEach(s, s.getMatrices(), s.getTurns(), s.getRows(),
                        s.getColumns(), s.getFma(), s.getUnroll(),
                        s.getSpacingM(), s.getSpacingN(), s.getSpacingK(),
                        s.getVector(), s.getOccupancy());
      });
}

/// The time of such a kernel depends on its data, which tuning makes up.
static bool exitsEarly(Attribute schedule) {
  auto row = dyn_cast<RowScheduleAttr>(schedule);
  return row && row.getEarlyExit();
}

static llvm::SetVector<Attribute> listNear(KernelOp kernel,
                                           const Target &target) {
  Attribute current = kernel.getScheduleAttr();
  llvm::SetVector<Attribute> found;
  found.insert(current);
  FailureOr<Fusion> fusion = Fusion::analyze(kernel);
  if (failed(fusion) || exitsEarly(current))
    return found;

  auto add = [&](Attribute schedule) {
    if (exitsEarly(schedule) || !isLegal(schedule, *fusion, target))
      return false;
    found.insert(schedule);
    return true;
  };
  if (chooseProduct(*fusion, target))
    for (const Proposal &rival :
         listProposals(*fusion, target, /*skipLosers=*/false))
      add(rival.schedule);
  for (const Step &first : listSteps(current))
    if (!add(first.schedule))
      for (const Step &second : listSteps(first.schedule))
        if (second.field != first.field && add(second.schedule))
          break;
  return found;
}

std::vector<std::string> tenon::listSchedulesNear(func::FuncOp function,
                                                  const Target &target,
                                                  StringRef kernelName) {
  ScopedDiagnosticHandler silent = silence(function.getContext());
  auto kernels = function.getOps<KernelOp>();
  KernelOp kernel = *llvm::find_if(
      kernels, [&](KernelOp each) { return nameKernel(each) == kernelName; });
  std::vector<std::string> texts;
  for (Attribute schedule : listNear(kernel, target))
    llvm::raw_string_ostream(texts.emplace_back()) << schedule;
  return texts;
}
