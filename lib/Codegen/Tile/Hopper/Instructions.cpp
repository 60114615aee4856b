//===- Instructions.cpp - Hopper's asynchronous engines -------------------===//

#include "Tile/Hopper/Instructions.h"

#include "tenon/Dialect/PipelineOps.h"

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

Value hopper::getFirstLane(KernelBuilder &k, Value word) {
  return gpu::ShuffleOp::create(k, word, 0, warpSize, gpu::ShuffleMode::IDX)
      .getShuffleResult();
}

Int hopper::getWarp(KernelBuilder &k) {
  return k.toInt(getFirstLane(k, word(k, k.thread() / warpSize)));
}

void hopper::inOneLane(KernelBuilder &k, function_ref<void()> body) {
  k.when(SubgroupElectOp::create(k, k.getI1Type()), body);
}

void hopper::syncWarp(KernelBuilder &k) { SubgroupBarrierOp::create(k); }

void hopper::releaseRegisters(KernelBuilder &k, int count) {
  SetRegistersOp::create(k, count, /*claim=*/false);
}

void hopper::claimRegisters(KernelBuilder &k, int count) {
  SetRegistersOp::create(k, count, /*claim=*/true);
}

Value hopper::allocateAtoms(KernelBuilder &k, int bytes) {
  Value memory = k.allocateShared(bytes + atomBytes);
  Int past = k.seal(k.toInt(memory) % atomBytes);
  return k.advance(memory, k.getI8Type(), k.constant(atomBytes) - past);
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
    PhaseInitOp::create(k, getAddress(k.constant(index)), expected);
  PhasePublishOp::create(k);
}

void Barriers::wait(Int index, Int phase) const {
  Value address = getAddress(index);
  PhaseWaitOp::create(k, address, word(k, (phase + 2) % 2));
}

void Barriers::arrive(Int index) const {
  PhaseArriveOp::create(k, getAddress(index));
}

void Barriers::arriveInBlock(Int index, Int block) const {
  PhaseArriveOp::create(k, k.inBlockOfCluster(getAddress(index), block));
}

void Barriers::arriveAndExpect(Int index, Int bytes) const {
  Value address = getAddress(index);
  PhaseExpectOp::create(k, address, word(k, bytes));
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

BulkTensor::BulkTensor(KernelBuilder &k, Value operand, Type type,
                       const Boxes &boxes, AffineExpr offset,
                       SmallVector<AffineExpr> sizes,
                       SmallVector<AffineExpr> strides)
    : k(k) {
  if (boxes.window != 0) {
    sizes = {sizes[0], k.host(boxes.window), sizes[1]};
    strides = {strides[0], strides[0]};
  }
  int bytes = getByteSize(type);
  SmallVector<AffineExpr> box = {k.host(lineBytes / bytes), boxes.lines};
  box.resize(sizes.size(), k.host(1));
  SmallVector<AffineExpr> geometry = {offset * bytes};
  llvm::append_range(geometry, sizes);
  for (AffineExpr stride : strides)
    geometry.push_back(stride * bytes);
  map = k.addTensorMap(operand, bytes, box, geometry, boxes.roundsToTF32);
}

BulkTensor BulkTensor::of(Evaluator &values, const BulkView &view,
                          const Boxes &boxes) {
  KernelBuilder &k = values.getBuilder();
  const IndexSpace &space = values.getFusion().space;
  const Access &access = *view.access;
  AffineExpr offset = k.host(0);
  for (const Term &term : access.offset.terms)
    if (term.kind == Term::Kind::Constant)
      offset = offset + k.host(term.scale);

  SmallVector<AffineExpr> sizes = {k.host(space.getSize(view.along)),
                                   k.host(space.getSize(view.down))};
  SmallVector<AffineExpr> strides = {k.host(view.pitch)};
  for (const Term &term : view.batch) {
    sizes.push_back(k.host(term.kind == Term::Kind::Axis
                               ? space.getSize(term.id)
                               : space.getDigits()[term.id].divisor));
    strides.push_back(k.host(term.scale));
  }
  BulkTensor tensor(k, access.tensor, access.getElementType(), boxes, offset,
                    sizes, strides);
  if (boxes.window == 0) {
    tensor.view = &view;
    tensor.values = &values;
  }
  return tensor;
}

Values BulkTensor::getCorner(Int along, Int down,
                             const BatchIndex &matrix) const {
  Values corner = {word(k, along), word(k, down)};
  if (!view)
    corner.push_back(word(k, matrix.flat));
  else
    for (Int coordinate : view->locate(*values, matrix.point))
      corner.push_back(word(k, coordinate));
  return corner;
}

void BulkTensor::prefetchMap() const { PrefetchMapOp::create(k, map); }

void BulkTensor::load(Int along, Int down, const BatchIndex &matrix,
                      Value lines, Value barrier, Value blocks) const {
  BulkLoadOp::create(k, map, getCorner(along, down, matrix), lines, barrier,
                     blocks);
}

void BulkTensor::store(Int along, Int down, const BatchIndex &matrix,
                       Value lines) const {
  inOneLane(k, [&] {
    BulkStoreOp::create(k, lines, map, getCorner(along, down, matrix));
  });
}

void hopper::publishLines(KernelBuilder &k) {
  BulkFenceOp::create(k);
  syncWarp(k);
}

void hopper::waitForStores(KernelBuilder &k, int pending) {
  BulkWaitOp::create(k, pending);
  syncWarp(k);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

GroupOperand hopper::describeMatrix(KernelBuilder &k, Type type, Value lines,
                                    Int bytes, bool isAlongSteps) {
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
  return {type, k.fromWords({low, word(k, fields >> 32)}, k.getI64Type()),
          isAlongSteps};
}

Value hopper::zeroSums(KernelBuilder &k, Type type, int n) {
  int count = groupRows * n / groupThreads;
  return WarpgroupZeroOp::create(
      k, LLVM::LLVMStructType::getLiteral(k.getContext(),
                                          SmallVector<Type>(count, type)));
}

Value hopper::startProduct(KernelBuilder &k, const GroupOperand &lhs,
                           const GroupOperand &rhs, Value sums) {
  TypeAttr other = rhs.type == lhs.type ? nullptr : TypeAttr::get(rhs.type);
  return WarpgroupMmaOp::create(k, sums.getType(), lhs.type, other,
                                lhs.descriptor, lhs.held, rhs.descriptor, sums,
                                !lhs.isAlongSteps, !rhs.isAlongSteps);
}

void hopper::groupProducts(KernelBuilder &k, function_ref<void()> body) {
  WarpgroupFenceOp::create(k);
  body();
  WarpgroupCommitOp::create(k);
}

void hopper::waitForProducts(KernelBuilder &k, int pending) {
  WarpgroupWaitOp::create(k, pending);
}

Values hopper::readSums(KernelBuilder &k, Value sums) {
  auto type = cast<LLVM::LLVMStructType>(sums.getType());
  return WarpgroupReadOp::create(k, type.getBody(), sums).getResults();
}
