//===- Instructions.cpp - Hopper's asynchronous engines -------------------===//

#include "Emit/Hopper/Instructions.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

static Value word(KernelBuilder &k, int64_t value) {
  return k.integer(k.getI32Type(), value);
}

static Value word(KernelBuilder &k, Int value) {
  return k.convert(k.emit(value), k.getI32Type());
}

//===----------------------------------------------------------------------===//
// Warps and shared memory
//===----------------------------------------------------------------------===//

Int hopper::getWarp(KernelBuilder &k) {
  return k.toInt(gpu::ShuffleOp::create(k, word(k, k.thread() / warpSize), 0,
                                        warpSize, gpu::ShuffleMode::IDX)
                     .getShuffleResult());
}

void hopper::inOneLane(KernelBuilder &k, function_ref<void()> body) {
  k.when(NVVM::ElectSyncOp::create(k, k.getI1Type(), Value()), body);
}

void hopper::syncWarp(KernelBuilder &k) {
  NVVM::SyncWarpOp::create(k, word(k, -1));
}

void hopper::releaseRegisters(KernelBuilder &k, int count) {
  NVVM::SetMaxRegisterOp::create(k, count,
                                 NVVM::SetMaxRegisterAction::decrease);
}

void hopper::claimRegisters(KernelBuilder &k, int count) {
  NVVM::SetMaxRegisterOp::create(k, count,
                                 NVVM::SetMaxRegisterAction::increase);
}

Value hopper::allocateAtoms(KernelBuilder &k, int bytes) {
  Value memory = k.allocateShared(bytes + atomBytes);
  Int past = k.toInt(k.emit(k.toInt(memory) % atomBytes));
  return k.advance(memory, k.getI8Type(), k.constant(atomBytes) - past);
}

Value hopper::locateInLines(KernelBuilder &k, Value lines, Int line, Int byte) {
  Value pattern = k.emit(line % atomLines * pieceBytes);
  Int swizzled = k.toInt(arith::XOrIOp::create(k, k.emit(byte), pattern));
  return k.advance(lines, k.getI8Type(), line * lineBytes + swizzled);
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

Barriers::Barriers(KernelBuilder &k, int count, int arrivals)
    : k(k), count(count), arrivals(arrivals),
      memory(k.allocateShared(count * 8)) {}

Value Barriers::getAddress(Int index) const {
  return k.advance(memory, k.getI64Type(), index);
}

void Barriers::initialize() const {
  Value expected = word(k, arrivals);
  for (int index : llvm::seq(count))
    NVVM::MBarrierInitOp::create(k, getAddress(k.constant(index)), expected,
                                 /*predicate=*/Value());
  NVVM::FenceMbarrierInitOp::create(k);
}

void Barriers::wait(Int index, Int phase) const {
  Value address = getAddress(index);
  Value parity = word(k, (phase + 2) % 2);
  k.loopWhile(
      {},
      [&](ValueRange) {
        Value hasEnded = NVVM::MBarrierTryWaitOp::create(
            k, k.getI1Type(), address, parity, /*ticks=*/Value());
        return arith::XOrIOp::create(k, hasEnded, k.integer(k.getI1Type(), 1));
      },
      [](ValueRange) { return Values(); });
}

void Barriers::arrive(Int index) const {
  NVVM::MBarrierArriveOp::create(k, Type(), getAddress(index), Value());
}

void Barriers::arriveInBlock(Int index, Int block) const {
  NVVM::MBarrierArriveOp::create(
      k, Type(), k.inBlockOfCluster(getAddress(index), block), Value());
}

void Barriers::arriveAndExpect(Int index, Int bytes) const {
  Value address = getAddress(index);
  NVVM::MBarrierArriveExpectTxOp::create(
      k, Type(), address, word(k, bytes), NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, /*predicate=*/Value());
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

BulkTensor::BulkTensor(KernelBuilder &k, Value operand, Type type,
                       AffineExpr lines, AffineExpr offset,
                       ArrayRef<AffineExpr> sizes, ArrayRef<AffineExpr> strides)
    : k(k) {
  int bytes = getByteSize(type);
  SmallVector<AffineExpr> box = {k.host(lineBytes / bytes), lines};
  box.resize(sizes.size(), k.host(1));
  SmallVector<AffineExpr> geometry = {offset * bytes};
  llvm::append_range(geometry, sizes);
  for (AffineExpr stride : strides)
    geometry.push_back(stride * bytes);
  map = k.addTensorMap(operand, bytes, box, geometry);
}

BulkTensor BulkTensor::of(Evaluator &values, const BulkView &view,
                          AffineExpr lines) {
  KernelBuilder &k = values.getBuilder();
  const IndexSpace &space = values.getFusion().space;
  const Access &access = *view.access;
  AffineExpr offset = k.host(0);
  for (const Term &term : access.offset.terms)
    if (term.kind == Term::Kind::Constant)
      offset = offset + k.host(term.scale);

  SmallVector<AffineExpr> sizes, strides;
  auto add = [&](ArrayRef<AxisId> group) {
    sizes.push_back(k.host(space.getSize(group)));
    strides.push_back(
        k.host(space.getStride(access.offset, group.back()).value_or(0)));
  };
  add(view.along);
  add(view.down);
  for (AxisId axis : view.batch)
    add(axis);
  BulkTensor tensor(k, access.tensor, access.getElementType(), lines, offset,
                    sizes, ArrayRef(strides).drop_front());
  tensor.view = &view;
  return tensor;
}

Values BulkTensor::getCorner(Int along, Int down,
                             const BatchIndex &matrix) const {
  Values corner = {word(k, along), word(k, down)};
  if (!view)
    corner.push_back(word(k, matrix.flat));
  else
    for (AxisId axis : view->batch)
      corner.push_back(word(k, matrix.point[axis]));
  return corner;
}

void BulkTensor::prefetchMap() const {
  NVVM::PrefetchOp::create(k, /*cacheLevel=*/nullptr, /*evictPriority=*/nullptr,
                           map, /*predicate=*/Value(), /*tensormap=*/true);
}

void BulkTensor::load(Int along, Int down, const BatchIndex &matrix,
                      Value lines, Value barrier, Value blocks) const {
  auto inCluster = LLVM::LLVMPointerType::get(
      k.getContext(),
      static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  Value destination = LLVM::AddrSpaceCastOp::create(k, inCluster, lines);
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      k, destination, map, getCorner(along, down, matrix), barrier,
      /*im2colOffsets=*/ValueRange(), blocks, /*l2CacheHint=*/Value(),
      NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, /*group=*/nullptr,
      /*predicate=*/Value());
}

void BulkTensor::store(Int along, Int down, const BatchIndex &matrix,
                       Value lines) const {
  NVVM::FenceProxyOp::create(
      k, NVVM::ProxyKind::async_shared,
      k.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  syncWarp(k);
  inOneLane(k, [&] {
    NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
        k, map, lines, getCorner(along, down, matrix), /*l2CacheHint=*/Value(),
        NVVM::TMAStoreMode::TILE, /*predicate=*/Value());
    NVVM::CpAsyncBulkCommitGroupOp::create(k);
  });
}

void hopper::waitForStores(KernelBuilder &k, int pending) {
  NVVM::CpAsyncBulkWaitGroupOp::create(k, pending, /*read=*/k.getUnitAttr());
  syncWarp(k);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

MatrixInLines hopper::describeMatrix(KernelBuilder &k, Value lines, Int bytes,
                                     bool isAlongSteps) {
  // The fields count pieces: the start; from bit 16, the distance between
  // panels, which only lines along the side have; from bit 32, that between
  // atoms. Bit 62 selects the 128-byte swizzle.
  constexpr int64_t panelBytes = int64_t{groupRows} * lineBytes;
  constexpr int64_t addressBytes = 1 << 18;
  int64_t fields = (panelBytes / pieceBytes) << 16 |
                   int64_t{atomBytes / pieceBytes} << 32 | int64_t{1} << 62;
  Int start = k.toInt(lines) % addressBytes / pieceBytes + bytes / pieceBytes;
  auto [computed, added] = start.splitConstant();
  Value low = word(k, computed + (added + static_cast<int32_t>(fields)));
  return {k.fromWords({low, word(k, fields >> 32)}, k.getI64Type()),
          isAlongSteps};
}

Value hopper::zeroSums(KernelBuilder &k, Type type, int n) {
  int count = groupRows * n / groupThreads;
  return LLVM::ZeroOp::create(
      k, LLVM::LLVMStructType::getLiteral(k.getContext(),
                                          SmallVector<Type>(count, type)));
}

static ArrayRef<Type> getElementTypes(Value sums) {
  return cast<LLVM::LLVMStructType>(sums.getType()).getBody();
}

Value hopper::startProduct(KernelBuilder &k, Type operandType,
                           MatrixInLines lhs, MatrixInLines rhs, Value sums) {
  using Types = NVVM::WGMMATypes;
  using Layout = NVVM::MMALayout;
  Types operand = operandType.isInteger() ? Types::s8
                  : operandType.isF32()   ? Types::tf32
                  : operandType.isF16()   ? Types::f16
                                          : Types::bf16;
  int n =
      static_cast<int>(getElementTypes(sums).size()) * groupThreads / groupRows;
  auto shape = k.getAttr<NVVM::MMAShapeAttr>(
      groupRows, n, 2 * pieceBytes / getByteSize(operandType));
  return NVVM::WgmmaMmaAsyncOp::create(
      k, sums.getType(), sums, lhs.descriptor, rhs.descriptor, shape, operand,
      operand, operandType.isInteger() ? Types::s32 : Types::f32,
      NVVM::WGMMAScaleOut::one, NVVM::WGMMAScaleIn::one,
      NVVM::WGMMAScaleIn::one, lhs.isAlongSteps ? Layout::row : Layout::col,
      rhs.isAlongSteps ? Layout::col : Layout::row, /*satfinite=*/nullptr);
}

void hopper::groupProducts(KernelBuilder &k, function_ref<void()> body) {
  NVVM::WgmmaFenceAlignedOp::create(k);
  body();
  NVVM::WgmmaGroupSyncAlignedOp::create(k);
}

void hopper::waitForProducts(KernelBuilder &k, int pending) {
  NVVM::WgmmaWaitGroupSyncOp::create(k, pending);
}

Values hopper::readSums(KernelBuilder &k, Value sums) {
  // LLVM does not know that the wait produced them. Empty assembly that claims
  // to change each one keeps its uses below.
  Values elements;
  for (auto [index, type] : llvm::enumerate(getElementTypes(sums))) {
    Value element =
        LLVM::ExtractValueOp::create(k, sums, static_cast<int64_t>(index));
    elements.push_back(LLVM::InlineAsmOp::create(
                           k, type, element, "",
                           type.isInteger() ? "=r,0" : "=f,0",
                           /*has_side_effects=*/true, /*is_align_stack=*/false,
                           LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                           /*operand_attrs=*/nullptr)
                           .getRes());
  }
  return elements;
}
