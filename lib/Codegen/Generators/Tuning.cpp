//===- Tuning.cpp - Schedules that are found by timing --------------------===//
//
// A product has millions of legal schedules, so tuning climbs from the model's
// choice in steps. A step changes one field, and a second if legality needs it:
//
//   row<threads = 256, lanes = 256>  ->  row<threads = 256, lanes = 128>
//                                        row<threads = 128, lanes = 128>
//
//===----------------------------------------------------------------------===//

#include "Generators/Tuning.h"

#include "Generators/Generator.h"
#include "Generators/Search.h"

#include "tenon/Transforms/Passes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace tenon;

std::string tenon::nameKernel(KernelOp kernel) {
  Attribute schedule = kernel.getScheduleAttr();
  kernel.removeScheduleAttr();
  std::string text;
  llvm::raw_string_ostream os(text);
  kernel->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  kernel.setScheduleAttr(schedule);
  // Fewer schedules are legal there, so its best must not replace the other.
  if (isBatchInvariant(kernel))
    os << "batch-invariant";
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

static llvm::SetVector<Attribute> listNear(KernelOp kernel,
                                           const Target &target) {
  Attribute current = kernel.getScheduleAttr();
  llvm::SetVector<Attribute> found;
  found.insert(current);
  FailureOr<Fusion> fusion = Fusion::analyze(kernel);
  if (failed(fusion))
    return found;
  auto listNeighbours = [&](Attribute schedule) {
    return makeGenerator(schedule, *fusion, target)->listNeighbours(schedule);
  };
  Neighbours near = listNeighbours(current);
  if (near.empty())
    return found;

  // Tuning makes its data up, so it cannot judge what depends on them.
  auto add = [&](Attribute schedule) {
    if (!isLegal(schedule, *fusion, target) || listNeighbours(schedule).empty())
      return false;
    found.insert(schedule);
    return true;
  };
  llvm::for_each(listRivals(*fusion, target), add);
  for (const Neighbour &first : near)
    if (!add(first.schedule))
      for (const Neighbour &second : listNeighbours(first.schedule))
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
