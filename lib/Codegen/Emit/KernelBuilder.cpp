//===- KernelBuilder.cpp - Writes one gpu.func ----------------------------===//

#include "Emit/KernelBuilder.h"

#include "Fusion/Fusion.h"

#include "tenon/Dialect/Reinterpret.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;
using Predicate = arith::CmpIPredicate;

/// NVVM and ROCDL number them alike.
constexpr unsigned globalAddressSpace = 1, sharedAddressSpace = 3;
constexpr unsigned clusterAddressSpace = 7;

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

AffineMap tenon::getHostMap(ArrayRef<AffineExpr> exprs, MLIRContext *context) {
  return AffineMap::inferFromExprList({exprs}, context).front();
}

KernelBuilder::KernelBuilder(gpu::GPUModuleOp module, StringRef name,
                             ValueRange operands, const Target &target,
                             unsigned indexBits)
    : ImplicitLocOpBuilder(atBlockEnd(module.getLoc(), module.getBody())),
      target(target), indexType(getIntegerType(indexBits)),
      numOperands(operands.size()) {
  func = gpu::GPUFuncOp::create(*this, name, getFunctionType({}, {}));
  func->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  setInsertionPointToEnd(&func.front());
  launch.scratchBytes = launch.mailboxBytes = getAffineConstantExpr(0);

  for (Value value : operands) {
    Type type = value.getType();
    pointers[value] =
        isa<TensorType>(type)
            ? addPointerParameter(func.front().getNumArguments())
            : func.front().addArgument(getStorageType(type), getLoc());
  }

  threadId = toInt(gpu::ThreadIdOp::create(*this, gpu::Dimension::x));
  blockId = toInt(gpu::BlockIdOp::create(*this, gpu::Dimension::x));
  splitId = toInt(gpu::BlockIdOp::create(*this, gpu::Dimension::y));
  if (target.hasDependentLaunch)
    waitPrevious = WaitPreviousOp::create(*this);
}

void KernelBuilder::endPreamble() {
  if (waitPrevious)
    waitPrevious->moveBefore(getInsertionBlock(), getInsertionPoint());
}

Value KernelBuilder::addPointerParameter(unsigned position) {
  auto type = LLVM::LLVMPointerType::get(getContext(), globalAddressSpace);
  return func.front().insertArgument(position, type, getLoc());
}

AffineExpr KernelBuilder::host(const Size &size) {
  AffineExpr expr = getAffineConstantExpr(1);
  for (const Symbol &symbol : size.getSymbols())
    expr = expr * getAffineSymbolExpr(symbol.id);
  return expr * size.getFactor();
}

void KernelBuilder::setGrid(int threads, AffineExpr blocks, AffineExpr splits) {
  launch.threads = threads;
  launch.blocks = blocks;
  launch.splits = splits;
  if (blocks == 1)
    blockId = constant(0);
  if (splits == 1)
    splitId = constant(0);
}

void KernelBuilder::setCluster(int splits) {
  func.setKnownClusterSizeAttr(getDenseI32ArrayAttr({1, splits, 1}));
}

void KernelBuilder::setClusterOfBlocks(int blocks) {
  if (blocks > 1)
    func.setKnownClusterSizeAttr(getDenseI32ArrayAttr({blocks, 1, 1}));
}

void KernelBuilder::setOccupancy(int blocks) {
  if (blocks > 1)
    func->setAttr(occupancyAttrName, getI32IntegerAttr(blocks));
}

KernelBuilder::Launch KernelBuilder::finish() {
  gpu::ReturnOp::create(*this);
  if (waitPrevious) {
    setInsertionPointAfter(waitPrevious);
    ReleaseNextOp::create(*this);
  }
  func.setFunctionType(getFunctionType(func.front().getArgumentTypes(), {}));
  func.setKnownBlockSizeAttr(getDenseI32ArrayAttr({launch.threads, 1, 1}));
  return launch;
}

Value KernelBuilder::lookUp(Value value) {
  Value &known = pointers[value];
  if (known)
    return known;

  auto data = cast<DenseElementsAttr>(
      value.getDefiningOp<arith::ConstantOp>().getValue());
  Type element = getStorageType(data.getElementType());
  if (data.getElementType().isInteger(1))
    data =
        data.mapValues(element, [](const APInt &bit) { return bit.zext(8); });
  data = data.bitcast(element);
  int64_t count = data.getNumElements();

  InsertionGuard guard(*this);
  setInsertionPoint(func);
  auto global = LLVM::GlobalOp::create(
      *this, LLVM::LLVMArrayType::get(element, count), /*isConstant=*/true,
      LLVM::Linkage::Internal, "constant_" + std::to_string(pointers.size()),
      data.reshape(RankedTensorType::get({count}, element)),
      getByteSize(element), globalAddressSpace);
  setInsertionPointToStart(&func.front());
  return known = LLVM::AddressOfOp::create(*this, global);
}

Value KernelBuilder::allocateShared(int bytes) {
  int offset = launch.sharedBytes;
  launch.sharedBytes += static_cast<int>(llvm::alignTo(bytes, 16));
  auto type = LLVM::LLVMPointerType::get(getContext(), sharedAddressSpace);
  return advance(SharedMemoryOp::create(*this, type), getI8Type(),
                 constant(offset));
}

Value KernelBuilder::allocateScratch(AffineExpr bytes) {
  launch.scratchBytes = bytes;
  return addPointerParameter(numOperands);
}

Value KernelBuilder::allocateMailbox(AffineExpr bytes) {
  launch.mailboxBytes = bytes;
  if (!mailbox)
    mailbox = addPointerParameter(numOperands + (launch.scratchBytes != 0));
  return mailbox;
}

Value KernelBuilder::addTensorMap(Value operand, int elementBytes,
                                  ArrayRef<AffineExpr> box,
                                  ArrayRef<AffineExpr> geometry,
                                  bool roundsToTF32) {
  launch.tensorMaps.push_back(TensorMapAttr::get(
      getContext(), cast<BlockArgument>(lookUp(operand)).getArgNumber(),
      elementBytes, AffineMapAttr::get(getHostMap(box, getContext())),
      AffineMapAttr::get(getHostMap(geometry, getContext())), roundsToTF32));
  // The backend knows it as the only kind of parameter with a generic pointer.
  return func.front().addArgument(LLVM::LLVMPointerType::get(getContext()),
                                  getLoc());
}

//===----------------------------------------------------------------------===//
// Scalars and memory
//===----------------------------------------------------------------------===//

Value KernelBuilder::integer(Type type, int64_t value) {
  APInt bits(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true,
             /*implicitTrunc=*/true);
  return arith::ConstantOp::create(*this, getIntegerAttr(type, bits));
}

Value KernelBuilder::zero(Type type) {
  return arith::ConstantOp::create(*this, getZeroAttr(type));
}

Value KernelBuilder::compare(Predicate predicate, Value value,
                             int64_t constant) {
  return arith::CmpIOp::create(*this, predicate, value,
                               integer(value.getType(), constant));
}

Value KernelBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  if (!condition)
    return ifTrue;
  return arith::SelectOp::create(*this, condition, ifTrue, ifFalse);
}

Value KernelBuilder::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (Value source = exactSources.lookup(value))
    return convert(source, type);
  Type from = getElementTypeOrSelf(value), to = getElementTypeOrSelf(type);
  // No op converts between f16 and bf16, or between two minifloats.
  if (isNarrowFloat(from) && isNarrowFloat(to) &&
      isMinifloat(from) == isMinifloat(to))
    return arith::TruncFOp::create(*this, type, convert(value, getF32Type()));
  bool narrows = to.getIntOrFloatBitWidth() < from.getIntOrFloatBitWidth();
  if (isa<FloatType>(to) && narrows)
    return arith::TruncFOp::create(*this, type, value);
  if (isa<FloatType>(to)) {
    Value wide = arith::ExtFOp::create(*this, type, value);
    if (isMinifloat(from) && !isa<Float8E8M0FNUType>(from))
      exactSources[wide] = value;
    return wide;
  }
  if (narrows)
    return arith::TruncIOp::create(*this, type, value);
  if (from.isInteger(1))
    return arith::ExtUIOp::create(*this, type, value);
  return arith::ExtSIOp::create(*this, type, value);
}

Value KernelBuilder::bitcast(Value value, Type type) {
  return reinterpret(*this, value, type);
}

Value KernelBuilder::narrowExactly(Value value, Type type) {
  Value narrow = convert(value, type);
  if (narrow != value)
    exactSources[narrow] = value;
  return narrow;
}

Values KernelBuilder::toWords(Value value) {
  Type bitsType = getIntegerType(value.getType().getIntOrFloatBitWidth());
  value = bitcast(value, bitsType);
  Values words = {convert(value, getI32Type())};
  if (bitsType.isInteger(64)) {
    Value high = arith::ShRUIOp::create(*this, value, integer(bitsType, 32));
    words.push_back(convert(high, getI32Type()));
  }
  return words;
}

Value KernelBuilder::fromWords(ValueRange words, Type type) {
  Type bitsType = getIntegerType(type.getIntOrFloatBitWidth());
  Value bits;
  if (words.size() == 1) {
    bits = convert(words[0], bitsType);
  } else {
    Value low = arith::ExtUIOp::create(*this, bitsType, words[0]);
    Value high = arith::ExtUIOp::create(*this, bitsType, words[1]);
    high = arith::ShLIOp::create(*this, high, integer(bitsType, 32));
    bits = arith::OrIOp::create(*this, high, low);
  }
  return bitcast(bits, type);
}

Value KernelBuilder::toVector(ValueRange elements) {
  auto type = VectorType::get(std::ssize(elements), elements.front().getType());
  return vector::FromElementsOp::create(*this, type, elements);
}

Values KernelBuilder::toElements(Value vector) {
  return vector::ToElementsOp::create(*this, vector).getResults();
}

Type KernelBuilder::getStorageType(Type type) {
  return type.isInteger(1) || isMinifloat(type) ? getI8Type() : type;
}

Value KernelBuilder::toStorage(Value value) {
  Type type = getStorageType(value.getType());
  return value.getType().isInteger(1) ? convert(value, type)
                                      : bitcast(value, type);
}

Value KernelBuilder::fromStorage(Value value, Type type) {
  return type.isInteger(1) ? compare(Predicate::ne, value, 0)
                           : bitcast(value, type);
}

Value KernelBuilder::advance(Value pointer, Type type, Int index) {
  auto step = [&](Int by) {
    if (by.getConstant() == 0)
      return;
    std::tuple key(pointer, type, by.getExpr());
    if (!canUse(addresses.lookup(key))) {
      Value offset = emit(by);
      addresses[key] = LLVM::GEPOp::create(
          *this, pointer.getType(), getStorageType(type), pointer, offset);
    }
    pointer = addresses[key];
  };
  auto [computed, added] = index.splitConstant();
  step(computed);
  step(constant(added));
  return pointer;
}

Value KernelBuilder::inBlockOfCluster(Value shared, Int block) {
  auto type = LLVM::LLVMPointerType::get(getContext(), clusterAddressSpace);
  return ClusterAddressOp::create(*this, type, shared,
                                  convert(emit(block), getI32Type()));
}

Value KernelBuilder::load(Type type, Value array, Int index) {
  return loadLanes(type, 1, advance(array, type, index), getByteSize(type))[0];
}

void KernelBuilder::store(Value value, Value array, Int index) {
  Type type = value.getType();
  storeLanes(value, advance(array, type, index), getByteSize(type));
}

Values KernelBuilder::loadLanes(Type type, int count, Value address,
                                int64_t alignment) {
  int width = std::min(count, static_cast<int>(alignment) / getByteSize(type));
  Type element = getStorageType(type);
  Type piece = width == 1 ? element : VectorType::get(width, element);
  Values lanes;
  for (int first = 0; first < count; first += width) {
    Value loaded = LLVM::LoadOp::create(
        *this, piece, advance(address, type, constant(first)), alignment);
    for (int lane : llvm::seq(width))
      lanes.push_back(fromStorage(
          width == 1 ? loaded : vector::ExtractOp::create(*this, loaded, lane),
          type));
  }
  return lanes;
}

void KernelBuilder::storeLanes(ValueRange lanes, Value address,
                               int64_t alignment) {
  Type type = lanes.front().getType();
  int count = static_cast<int>(lanes.size());
  int width = std::min(count, static_cast<int>(alignment) / getByteSize(type));
  for (int first = 0; first < count; first += width) {
    Values piece = llvm::map_to_vector(
        lanes.slice(first, width), [&](Value lane) { return toStorage(lane); });
    Value value = width > 1 ? toVector(piece) : piece.front();
    LLVM::StoreOp::create(*this, value, advance(address, type, constant(first)),
                          alignment);
  }
}

//===----------------------------------------------------------------------===//
// Control
//===----------------------------------------------------------------------===//

bool KernelBuilder::canUse(Value value) {
  // Ops are only ever appended, so all of an enclosing region dominates.
  return value &&
         value.getParentRegion()->isAncestor(getInsertionBlock()->getParent());
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  when(condition, ValueRange(), [&] {
    body();
    return Values();
  });
}

Values KernelBuilder::when(Value condition, ValueRange otherwise,
                           function_ref<Values()> body) {
  auto yield = [&] { return Values(otherwise); };
  return either(condition, otherwise.getTypes(), body,
                otherwise.empty() ? nullptr : function_ref<Values()>(yield));
}

void KernelBuilder::either(Value condition, function_ref<void()> ifTrue,
                           function_ref<void()> ifFalse) {
  auto yieldingNothing = [](function_ref<void()> body) {
    return [body] {
      body();
      return Values();
    };
  };
  either(condition, {}, yieldingNothing(ifTrue), yieldingNothing(ifFalse));
}

Values KernelBuilder::either(Value condition, TypeRange types,
                             function_ref<Values()> ifTrue,
                             function_ref<Values()> ifFalse) {
  if (!condition)
    return ifTrue();
  auto branch =
      scf::IfOp::create(*this, types, condition,
                        /*addThenBlock=*/true, /*addElseBlock=*/bool(ifFalse));
  InsertionGuard guard(*this);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, ifTrue());
  if (ifFalse) {
    setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(*this, ifFalse());
  }
  return branch.getResults();
}

Values KernelBuilder::loop(Int begin, Int end, Int step, ValueRange values,
                           function_ref<Values(Int, ValueRange)> body) {
  Value bounds[] = {emit(begin), emit(end), emit(step)};
  auto loop = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], values,
                                 [](auto &&...) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(
      *this, body(addLeaf(loop.getInductionVar()), loop.getRegionIterArgs()));

  // Unrolling is the schedule's business; the vendor's would only cost time.
  auto never = LLVM::LoopUnrollAttr::get(getContext(), getBoolAttr(true), {},
                                         {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       getContext(), {}, {}, {}, never, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}));
  return loop.getResults();
}

void KernelBuilder::loop(Int begin, Int end, Int step,
                         function_ref<void(Int)> body) {
  loop(begin, end, step, ValueRange(), [&](Int index, ValueRange) {
    body(index);
    return Values();
  });
}

Values KernelBuilder::loopWhile(ValueRange values,
                                function_ref<Value(ValueRange)> condition,
                                function_ref<Values(ValueRange)> body) {
  auto empty = [](auto &&...) {};
  auto loop =
      scf::WhileOp::create(*this, values.getTypes(), values, empty, empty);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBeforeBody());
  scf::ConditionOp::create(*this, condition(loop.getBeforeArguments()),
                           loop.getBeforeArguments());
  setInsertionPointToEnd(loop.getAfterBody());
  scf::YieldOp::create(*this, body(loop.getAfterArguments()));
  return loop.getResults();
}

void KernelBuilder::clusterBarrier(bool relaxed) {
  ClusterBarrierOp::create(*this, relaxed);
}

void KernelBuilder::barrier() { gpu::BarrierOp::create(*this); }

static Value shuffle(KernelBuilder &k, gpu::ShuffleMode mode, Value value,
                     Int lanes) {
  Values words = k.toWords(value);
  Value offset = k.convert(k.emit(lanes), k.getI32Type());
  Value width = k.integer(k.getI32Type(), k.getTarget().subgroupSize);
  for (Value &word : words)
    word =
        gpu::ShuffleOp::create(k, word, offset, width, mode).getShuffleResult();
  return k.fromWords(words, value.getType());
}

Value KernelBuilder::shuffleXor(Value value, Int mask) {
  return shuffle(*this, gpu::ShuffleMode::XOR, value, mask);
}

Value KernelBuilder::shuffleFrom(Value value, Int lane) {
  return shuffle(*this, gpu::ShuffleMode::IDX, value, lane);
}

Value KernelBuilder::anyInSubgroup(Value condition) {
  return SubgroupAnyOp::create(*this, getI1Type(), condition);
}
