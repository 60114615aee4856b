//===- Launches.cpp - The launches that make up one kernel ----------------===//

#include "Emit/Launches.h"

#include "Cost/Traffic.h"
#include "Emit/KernelName.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

LaunchOp
Launches::add(StringRef role, ValueRange results,
              function_ref<SmallVector<AffineExpr>(Evaluator &)> body) {
  MLIRContext *context = kernel.getContext();
  OpBuilder builder(context);
  auto module = gpu::GPUModuleOp::create(builder, kernel.getLoc(), "kernel");
  StringAttr moduleName = symbols.insert(module);

  Attribute schedule = kernel.getScheduleAttr();
  bool isLast = results.front() == kernel.getResult(0);
  std::string name = role.empty() ? getKernelName(fusion, schedule, isLast)
                                  : "tenon_" + role.str();

  Values inputs(kernel.getInputs()), operands(kernel.getBody().getArguments());
  for (LaunchOp earlier : ops) {
    inputs.push_back(earlier.getResult(0));
    operands.push_back(earlier.getResult(0));
  }
  llvm::append_range(operands, results);
  KernelBuilder k(module, name, operands, target, indexBits);
  Evaluator values(k, fusion);
  SmallVector<AffineExpr> resultBytes = body(values);
  KernelBuilder::Launch launch = k.finish();

  // The main launch counts the kernel's work, and the others their buffer.
  AffineExpr bytesMoved = k.host(0), flops = bytesMoved;
  if (role.empty()) {
    for (const Size &bytes : getTraffic(fusion))
      bytesMoved = bytesMoved + k.host(bytes);
    flops = k.host(countFlops(fusion));
  } else {
    bytesMoved =
        isLast ? ops.back().getResultBytes().getResult(0) : resultBytes.front();
  }

  auto map = [&](ArrayRef<AffineExpr> exprs) {
    return getHostMap(exprs, context);
  };
  builder.setInsertionPoint(kernel);
  return ops.emplace_back(LaunchOp::create(
      builder, kernel.getLoc(), results.getTypes(), inputs,
      SymbolRefAttr::get(moduleName, FlatSymbolRefAttr::get(context, name)),
      schedule, map({launch.blocks, launch.splits}), launch.threads,
      launch.sharedBytes, map(launch.sizes), indexBits, map(resultBytes),
      map(launch.scratchBytes), map(launch.mailboxBytes), map(bytesMoved),
      map(flops),
      launch.tensorMaps.empty() ? nullptr
                                : builder.getArrayAttr(launch.tensorMaps),
      role.empty() ? nullptr : builder.getStringAttr(role)));
}

Value Launches::fillBuffer(StringRef role,
                           function_ref<AffineExpr(Evaluator &, Value)> body) {
  // This stands for the launch's result until there is a launch.
  Block unattached;
  Builder builder(kernel);
  Value buffer = unattached.addArgument(
      RankedTensorType::get({ShapedType::kDynamic}, builder.getI8Type()),
      kernel.getLoc());
  LaunchOp launch = add(role, buffer, [&](Evaluator &values) {
    return SmallVector<AffineExpr>{body(values, buffer)};
  });
  return launch.getResult(0);
}

void Launches::storeResults(StringRef role,
                            function_ref<void(Evaluator &)> body) {
  auto results = llvm::seq(kernel.getNumResults());
  LaunchOp launch = add(role, kernel.getResults(), [&](Evaluator &values) {
    body(values);
    return llvm::map_to_vector(results, [&](unsigned result) {
      return values.getBuilder().host(
          product(kernel.getResultLayout(result).getSizes()) *
          getByteSize(getElementTypeOrSelf(kernel.getResult(result))));
    });
  });
  auto overwrites = llvm::map_to_vector(results, [&](unsigned result) {
    OpOperand *dest = kernel.getOverwritten(result);
    return dest ? int64_t{dest->getOperandNumber()} : -1;
  });
  if (*llvm::max_element(overwrites) >= 0)
    launch->setAttr(overwritesAttrName,
                    Builder(launch).getDenseI64ArrayAttr(overwrites));
}
