//===- Refusals.cpp - What front ends emit and Tenon cannot run -----------===//

#include "Refusals.h"

#include "tenon/Transforms/FrontEnds.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

InFlightDiagnostic tenon::refuse(Operation *op) {
  return emitError(op->getLoc())
         << "unsupported op '" << op->getName() << "': ";
}

LogicalResult tenon::refuseWindows(Operation *op) {
  return refuse(op) << "Tenon has no convolutions, pooling or other sliding "
                       "windows; leave this op to the framework, and export "
                       "what comes before and after it";
}

LogicalResult tenon::refuseData(Operation *op, StringRef what) {
  return refuse(op) << what
                    << " depends on the elements of a tensor, but must be "
                       "known before the launch; make that input a constant "
                       "(in ONNX, an initializer) or an 'index' argument";
}

StringRef tenon::suggestWayOut(StringRef name) {
  if (isLeftByStableHLO(name))
    return "Tenon reads this op only in generic syntax; print the lowered "
           "module with --mlir-print-op-generic";
  if (name.starts_with("stablehlo.") || name.starts_with("chlo."))
    return "lower StableHLO with --stablehlo-legalize-to-linalg first; what "
           "that leaves, such as a sort, scatter or loop, must stay with the "
           "framework";
  if (name.starts_with("torch."))
    return "have torch-mlir lower the module to linalg-on-tensors first";
  if (name == "tm_tensor.attention")
    return "put scaled_dot_product_attention into the export's table of "
           "decompositions";
  if (name.starts_with("tm_tensor."))
    return "Tenon imports no scans, sorts or scatters; leave this op to the "
           "framework";
  if (name.starts_with("scf."))
    return "a program has no loops or branches; unroll it, or export its body";
  return "";
}

static LogicalResult checkReal(ValueRange values) {
  for (Value value : values)
    if (isa<ComplexType>(getElementTypeOrSelf(value)))
      return emitError(value.getLoc())
             << "unsupported type " << value.getType()
             << ": Tenon has no complex numbers; compute with the real and "
                "imaginary parts as two tensors";
  return success();
}

LogicalResult tenon::checkFeatures(Block &body) {
  if (failed(checkReal(body.getArguments())))
    return failure();
  for (Operation &op : body) {
    StringRef wayOut = suggestWayOut(op.getName().getStringRef());
    if (!wayOut.empty())
      return refuse(&op) << wayOut;
    if (failed(checkReal(op.getResults())))
      return failure();
  }
  return success();
}
