//===- RecipeWriter.cpp - From launch ops to plain data -------------------===//

#include "RecipeWriter.h"

using namespace mlir;
using namespace tenon;
using Kind = KernelArgument::Kind;

/// The input in whose memory a launch makes `result`, or null.
static Value getOverwritten(Value result) {
  auto launch = result.getDefiningOp<LaunchOp>();
  auto inputs =
      launch ? launch->getAttrOfType<DenseI64ArrayAttr>(overwritesAttrName)
             : nullptr;
  int64_t input =
      inputs ? inputs[cast<OpResult>(result).getResultNumber()] : -1;
  return input < 0 ? Value() : launch.getInputs()[input];
}

RecipeWriter::RecipeWriter(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    places[argument] = {Kind::Input, argument.getArgNumber()};
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    for (Value value = result.get(); value; value = getOverwritten(value))
      places.try_emplace(
          value, KernelArgument{Kind::Output, result.getOperandNumber()});
}

static ExprTable::Op getOp(AffineExprKind kind) {
  switch (kind) {
  case AffineExprKind::Add:
    return ExprTable::Op::Add;
  case AffineExprKind::Mul:
    return ExprTable::Op::Mul;
  case AffineExprKind::FloorDiv:
    return ExprTable::Op::FloorDiv;
  case AffineExprKind::CeilDiv:
    return ExprTable::Op::CeilDiv;
  case AffineExprKind::Mod:
    return ExprTable::Op::Rem;
  default:
    llvm_unreachable("not a binary operation");
  }
}

Expr RecipeWriter::translate(AffineExpr expr) {
  if (auto known = translated.find(expr); known != translated.end())
    return known->second;
  Expr plain = translateAnew(expr);
  return translated[expr] = plain;
}

Expr RecipeWriter::translateAnew(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return recipe.exprs.constant(constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return recipe.exprs.variable(symbol.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr lhs = translate(binary.getLHS());
  Expr rhs = translate(binary.getRHS());
  return recipe.exprs.binary(getOp(expr.getKind()), lhs, rhs);
}

KernelArgument RecipeWriter::addBuffer(AffineExpr bytes) {
  unsigned launch = recipe.launches.size();
  recipe.buffers.push_back({translate(bytes), {launch, launch}});
  return {Kind::Buffer, static_cast<unsigned>(recipe.buffers.size() - 1)};
}

TensorMap RecipeWriter::translate(TensorMapAttr map) {
  ArrayRef<AffineExpr> box = map.getBox().getValue().getResults();
  ArrayRef<AffineExpr> geometry = map.getGeometry().getValue().getResults();
  TensorMap plain{.argument = map.getOperand(),
                  .elementBytes = map.getElementBytes(),
                  .offsetBytes = translate(geometry.front()),
                  .roundsToTF32 = map.getTf32()};
  for (AffineExpr extent : box)
    plain.box.push_back(translate(extent));
  for (AffineExpr size : geometry.slice(1, box.size()))
    plain.sizes.push_back(translate(size));
  for (AffineExpr stride : geometry.drop_front(1 + box.size()))
    plain.strideBytes.push_back(translate(stride));
  return plain;
}

void RecipeWriter::append(LaunchOp op, std::shared_ptr<const Binary> binary) {
  std::vector<KernelArgument> arguments;
  for (Value input : op.getInputs()) {
    const KernelArgument &place = arguments.emplace_back(places.at(input));
    if (place.kind == Kind::Buffer)
      recipe.buffers[place.index].lifetime.last = recipe.launches.size();
  }
  for (auto [result, bytes] :
       llvm::zip_equal(op.getResults(), op.getResultBytes().getResults())) {
    if (!places.contains(result)) {
      Value old = getOverwritten(result);
      KernelArgument place = old ? places.at(old) : addBuffer(bytes);
      places[result] = place;
    }
    arguments.push_back(places.at(result));
  }
  if (AffineExpr bytes = op.getScratchBytes().getResult(0); bytes != 0)
    arguments.push_back(addBuffer(bytes));
  if (op.getMailboxBytes().getResult(0) != 0)
    arguments.push_back({Kind::Mailbox});
  for (AffineExpr size : op.getSizes().getResults())
    arguments.push_back(
        {.kind = op.getIndexBits() == 32 ? Kind::Int32 : Kind::Int64,
         .value = translate(size)});

  std::vector<TensorMap> tensorMaps;
  if (ArrayAttr maps = op.getTensorMapsAttr())
    for (auto map : maps.getAsRange<TensorMapAttr>())
      tensorMaps.push_back(translate(map));

  std::string schedule = op.getRole() ? op.getRole()->str() + " for " : "";
  llvm::raw_string_ostream(schedule) << op.getSchedule();
  recipe.launches.push_back(
      {.binary = std::move(binary),
       .arguments = std::move(arguments),
       .tensorMaps = std::move(tensorMaps),
       .grid = {translate(op.getGrid().getResult(0)),
                translate(op.getGrid().getResult(1))},
       .threads = static_cast<int>(op.getThreads()),
       .sharedBytes = static_cast<int>(op.getSharedBytes()),
       .mailboxBytes = translate(op.getMailboxBytes().getResult(0)),
       .schedule = std::move(schedule),
       .bytesMoved = translate(op.getBytesMoved().getResult(0)),
       .flops = translate(op.getFlops().getResult(0))});
}
