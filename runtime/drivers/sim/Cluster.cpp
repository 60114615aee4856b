//===- Cluster.cpp - Blocks that run at once, and their stops -------------===//

#include "Cluster.h"

#include "Misuse.h"

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;
using llvm::Expected;
using Lanes = llvm::ArrayRef<Thread *>;

/// No other cluster runs meanwhile, so one that polls this often is stuck.
constexpr uint64_t maxPolls = 1 << 24;
constexpr int unitRegisters = 1 << 16, maxRegisters = 255;

void Block::wake() {
  isStuck = false;
  for (Subgroup &subgroup : subgroups)
    if (subgroup.state == Subgroup::State::Waiting)
      subgroup.state = Subgroup::State::Ready;
}

Error Block::signal(PhasedBarrier &barrier, int arrivals, int64_t bytes) {
  uint64_t phase = barrier.getPhase();
  Error error = barrier.count(arrivals, bytes);
  if (barrier.getPhase() != phase)
    wake();
  return error;
}

//===----------------------------------------------------------------------===//
// Setting up
//===----------------------------------------------------------------------===//

void Cluster::FreeWindows::operator()(std::byte *memory) const {
  operator delete(memory, std::align_val_t{windowBytes});
}

Cluster::Cluster(const Call &call, const Dispatch &dispatch, int subgroupSize,
                 Conditions conditions)
    : dispatch(dispatch), kernel(static_cast<const Kernel &>(*dispatch.kernel)),
      subgroupSize(subgroupSize),
      size(size_t{kernel.cluster[0]} * kernel.cluster[1]),
      conditions(conditions),
      windows(static_cast<std::byte *>(operator new(
          size *windowBytes, std::align_val_t{windowBytes}))),
      memory(call, dispatch, listSharedMemories()),
      arguments(dispatch.arguments.vec()),
      frames(size * dispatch.threads * kernel.frameBytes),
      threads(size * dispatch.threads) {
  for (const PlannedTensorMap &map : dispatch.tensorMaps)
    tensors.emplace_back(map, arguments[map.map->argument], memory);
  for (const BulkTensor &tensor : tensors)
    arguments.push_back(reinterpret_cast<uintptr_t>(&tensor));

  for (Region shared : listSharedMemories())
    blocks.emplace_back(shared);
  for (auto [rank, block] : llvm::enumerate(blocks)) {
    block.threads =
        Threads(threads).slice(rank * dispatch.threads, dispatch.threads);
    for (size_t first = 0; first < block.threads.size(); first += subgroupSize)
      block.subgroups.push_back(
          {block.threads.drop_front(first).take_front(subgroupSize)});
  }
  for (auto [index, thread] : llvm::enumerate(threads)) {
    thread.block = &blocks[index / dispatch.threads];
    thread.threadId = index % dispatch.threads;
    thread.subgroup = static_cast<int>(thread.threadId) / subgroupSize;
    thread.arguments = arguments.data();
    thread.shared = thread.block->shared.getBytes().data();
    thread.frame = frames.data() + index * kernel.frameBytes;
    thread.context = this;
    thread.mayAccess = [](Thread *self) {
      Error error =
          static_cast<Cluster *>(self->context)
              ->touch(*static_cast<RunningThread *>(self), self->access);
      return !error || !llvm::errorToBool(std::move(error));
    };
  }
}

std::vector<Region> Cluster::listSharedMemories() const {
  std::vector<Region> regions;
  for (size_t rank : llvm::seq(size))
    regions.emplace_back(windows.get() + rank * windowBytes +
                             conditions.sharedStart,
                         dispatch.sharedBytes);
  return regions;
}

Error Cluster::verifyTensorMaps() const {
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (Error error = tensor.verify())
      return misuse("kernel {0}: tensor map {1} {2}", kernel.name, index,
                    toString(std::move(error)));
  return Error::success();
}

void Cluster::reset(uint32_t x, uint32_t y) {
  polls = 0;
  int registers = std::min(unitRegisters / dispatch.threads, maxRegisters) & ~7;
  for (auto [rank, block] : llvm::enumerate(blocks)) {
    block.life = Block::Life::Unborn;
    block.isStuck = false;
    block.spareRegisters = 0;
    block.shared.reset(conditions.poison);
    block.warpgroups.clear();
    for (Subgroup &subgroup : block.subgroups)
      subgroup = {subgroup.lanes, Subgroup::State::Ready, registers};
    for (RunningThread &thread : block.threads) {
      thread.blockX = x + rank % kernel.cluster[0];
      thread.blockY = y + rank / kernel.cluster[0];
      thread.place = 0;
      thread.stop = Stop::Exit;
      thread.isHeld = thread.hasCopiedInBulk = thread.hasWaited = false;
      thread.earlyAccess.reset();
      thread.unfenced.clear();
    }
  }
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// At least `size` if the address is in no block's window.
uint32_t Cluster::getRank(uintptr_t address) const {
  uintptr_t offset = address - reinterpret_cast<uintptr_t>(windows.get());
  return std::min(offset / windowBytes, size);
}

Expected<Block &> Cluster::reach(uint32_t rank) {
  if (rank >= size)
    return misuse("names block {0} of a cluster of {1}", rank, size);
  if (blocks[rank].life != Block::Life::Running)
    return misuse("reaches into block {0} of its cluster, which {1}", rank,
                  blocks[rank].life == Block::Life::Exited
                      ? "has exited"
                      : "may not have started");
  return blocks[rank];
}

Error Cluster::touch(RunningThread &thread, const Access &access) {
  if (!memory.allows(access))
    return misuse("{0}", memory.describeFault(access));
  if (!thread.hasWaited && !thread.earlyAccess && !memory.allowsEarly(access))
    thread.earlyAccess = access;
  uint32_t rank = getRank(access.address);
  if (rank == size || access.bytes == 0)
    return Error::success();
  if (&blocks[rank] != thread.block)
    return reach(rank).takeError();
  SharedMemory &shared = thread.block->shared;
  uint32_t address = toLocal(access.address);
  return access.isStore
             ? shared.store(address, thread.subgroup, thread.unfenced)
             : shared.load(address, thread.subgroup);
}

Error Cluster::touchShared(RunningThread &thread, const void *address,
                           uint32_t bytes, bool isStore) {
  return touch(thread, {.address = reinterpret_cast<uintptr_t>(address),
                        .origin = reinterpret_cast<uintptr_t>(thread.shared),
                        .bytes = bytes,
                        .alignment = bytes,
                        .isStore = isStore});
}

//===----------------------------------------------------------------------===//
// A thread's stops
//===----------------------------------------------------------------------===//

Error Cluster::waitPrevious(RunningThread &thread) const {
  thread.hasWaited = true;
  if (thread.word != 0)
    return misuse("releases the next kernel before it waits");
  if (thread.hasCopiedInBulk)
    return misuse("copies in bulk before it waits");
  if (thread.earlyAccess)
    return misuse("{0}", memory.describeEarly(*thread.earlyAccess));
  return Error::success();
}

Error Cluster::startCopy(RunningThread &thread) {
  const Copy &copy = thread.copy;
  if (copy.valid > copy.bytes)
    return misuse("copies {0} bytes, of which {1} are valid", copy.bytes,
                  static_cast<int32_t>(copy.valid));
  if (Error error =
          touch(thread, {.address = reinterpret_cast<uintptr_t>(copy.source),
                         .origin = thread.access.origin,
                         .constantBytes = thread.access.constantBytes,
                         .bytes = copy.valid == 0 ? 0 : copy.bytes,
                         .alignment = copy.bytes}))
    return error;
  if (Error error =
          touchShared(thread, copy.destination, copy.bytes, /*isStore=*/true))
    return error;
  thread.copies.start(copy, conditions.poison);
  return Error::success();
}

Error Cluster::mapAddress(RunningThread &thread) const {
  auto [address, rank] = thread.pointed;
  if (rank >= size)
    return misuse("names block {0} of a cluster of {1}", rank, size);
  thread.mappedAddress =
      windows.get() + size_t{rank} * windowBytes + toLocal(address);
  return Error::success();
}

Error Cluster::arrive(RunningThread &thread) {
  auto [address, bytes] = thread.pointed;
  Expected<Block &> block =
      reach(getRank(reinterpret_cast<uintptr_t>(address)));
  if (!block)
    return block.takeError();
  auto barrier =
      block->shared.findBarrier(toLocal(address), &*block != thread.block);
  if (!barrier)
    return barrier.takeError();
  return block->signal(*barrier, 1, bytes);
}

Error Cluster::loadInBulk(RunningThread &thread) {
  const BulkCopy &copy = thread.bulkCopy;
  const auto &tensor = *static_cast<const BulkTensor *>(copy.map);
  uint32_t mask = copy.blocks == BulkCopy::ownBlock
                      ? 1U << (thread.block - blocks.data())
                      : copy.blocks;
  for (; mask != 0; mask &= mask - 1) {
    Expected<Block &> block = reach(llvm::countr_zero(mask));
    if (!block)
      return block.takeError();
    auto barrier =
        block->shared.findBarrier(toLocal(copy.barrier), /*isOutsider=*/true);
    if (!barrier)
      return barrier.takeError();
    if (Error error = tensor.load(copy, block->shared, *barrier))
      return error;
    if (Error error = block->signal(*barrier, 0,
                                    -int64_t{tensor.countLines()} * lineBytes))
      return error;
  }
  return Error::success();
}

static Warpgroup &getWarpgroup(const RunningThread &thread) {
  Block &block = *thread.block;
  while (std::ssize(block.warpgroups) <= thread.subgroup / Warpgroup::subgroups)
    block.warpgroups.emplace_back(block.shared, block.warpgroups.size() *
                                                    Warpgroup::subgroups);
  return block.warpgroups[thread.subgroup / Warpgroup::subgroups];
}

/// The outcome of a stop that the thread can go on from, unless it failed.
static Expected<bool> goOn(Error error = Error::success()) {
  if (error)
    return error;
  return true;
}

Expected<bool> Cluster::serve(RunningThread &thread) {
  SharedMemory &shared = thread.block->shared;
  thread.hasCopiedInBulk |=
      thread.stop == Stop::BulkLoad || thread.stop == Stop::BulkStore;
  switch (thread.stop) {
  case Stop::Fault:
    return goOn(touch(thread, thread.access));
  case Stop::WaitPrevious:
    return goOn(waitPrevious(thread));
  case Stop::Poll:
    if (++polls > maxPolls)
      return misuse("hangs, polling for a word that is never posted");
    return true;
  case Stop::Copy:
    return goOn(startCopy(thread));
  case Stop::Commit:
    thread.copies.commit();
    return true;
  case Stop::Wait:
    thread.copies.wait(thread.word);
    return true;
  case Stop::MapAddress:
    return goOn(mapAddress(thread));
  case Stop::InitPhases:
    return goOn(shared.initialize(toLocal(thread.pointed.address),
                                  static_cast<int>(thread.pointed.word)));
  case Stop::PublishPhases:
    shared.publishBarriers();
    return true;
  case Stop::Arrive:
    // Whoever waited for this gets the chance to run first.
    if (Error error = arrive(thread))
      return error;
    return false;
  case Stop::WaitPhase: {
    auto barrier = shared.findBarrier(toLocal(thread.pointed.address),
                                      /*isOutsider=*/false);
    if (!barrier)
      return barrier.takeError();
    return barrier->tryWait(thread.subgroup, thread.pointed.word);
  }
  case Stop::BulkLoad:
    return goOn(loadInBulk(thread));
  case Stop::BulkFence:
    shared.fence(thread.unfenced);
    return true;
  case Stop::BulkStore:
    return goOn(static_cast<const BulkTensor *>(thread.bulkCopy.map)
                    ->store(thread.bulkCopy, shared, thread.subgroup,
                            thread.bulkStores.emplace_back()));
  case Stop::BulkWait:
    for (auto &stores = thread.bulkStores; stores.size() > thread.word;
         stores.erase(stores.begin()))
      shared.release(stores.front(), SharedMemory::Reader::BulkStore);
    return true;
  case Stop::ReadSums:
    return goOn(getWarpgroup(thread).read(thread));
  default:
    llvm_unreachable("the stop needs other threads");
  }
}

//===----------------------------------------------------------------------===//
// The stops of subgroups and warpgroups
//===----------------------------------------------------------------------===//

Error Cluster::shuffle(Lanes lanes, const Thread *&culprit) const {
  for (auto [index, lane] : llvm::enumerate(lanes)) {
    culprit = lane;
    size_t partner = index ^ lane->shuffle.laneMask;
    if (partner >= subgroupSize)
      return misuse("shuffles with lane {0} of {1}", partner, subgroupSize);
    lane->results[0] = lanes[partner]->shuffle.word;
  }
  return Error::success();
}

Error Cluster::multiply(Lanes lanes, const Thread *&culprit) {
  uint32_t index = lanes.front()->multiply.instruction;
  Multiplier &multiplier =
      multipliers.try_emplace(index, getMatrixInstructions()[index])
          .first->second;
  culprit = multiplier.run(lanes);
  if (culprit)
    return misuse("does not pass the same factor as the lane it copies");
  return Error::success();
}

static Expected<bool> setRegisters(Subgroup &subgroup) {
  Block &block = *subgroup.lanes.front().block;
  auto [count, isClaim] = subgroup.lanes.front().registers;
  int more = count - subgroup.registers;
  if (isClaim != 0 ? more < 0 : more > 0)
    return misuse("has {0} registers, and cannot {1} to {2}",
                  subgroup.registers, isClaim != 0 ? "go up" : "go down",
                  count);
  if (more > block.spareRegisters)
    return false;
  subgroup.registers = count;
  block.spareRegisters -= more;
  block.wake();
  return true;
}

Expected<bool> Cluster::serve(Subgroup &subgroup, const Thread *&culprit) {
  RunningThread &first = subgroup.lanes.front();
  if (subgroup.lanes.size() != subgroupSize)
    return misuse("{0} in a subgroup of only {1} threads",
                  first.stop == Stop::Shuffle ? "shuffles"
                  : first.stop <= Stop::LoadMatrices
                      ? "runs a matrix instruction"
                      : "waits for all lanes",
                  subgroup.lanes.size());
  llvm::SmallVector<Thread *, 64> lanes(
      llvm::make_pointer_range(subgroup.lanes));
  switch (first.stop) {
  case Stop::Shuffle:
    return goOn(shuffle(lanes, culprit));
  case Stop::Multiply:
    return goOn(multiply(lanes, culprit));
  case Stop::LoadMatrices:
    for (RunningThread &lane :
         subgroup.lanes.take_front(size_t{8} * first.loadMatrices.count)) {
      culprit = &lane;
      if (Error error = touchShared(lane, lane.loadMatrices.row, pieceBytes,
                                    /*isStore=*/false))
        return error;
    }
    loadMatrices(lanes);
    return true;
  case Stop::Elect:
    for (Thread *lane : lanes)
      lane->results[0] = 0;
    (conditions.isReversed ? lanes.back() : lanes.front())->results[0] = 1;
    return true;
  case Stop::SetRegisters:
    return setRegisters(subgroup);
  case Stop::FenceProducts:
    getWarpgroup(first).fence(first.subgroup);
    return true;
  case Stop::CommitProducts:
    getWarpgroup(first).commit(first.subgroup);
    return true;
  case Stop::WaitProducts:
    getWarpgroup(first).wait(first.subgroup, first.word);
    return true;
  case Stop::SubgroupBarrier:
    return true;
  default:
    llvm_unreachable("not a subgroup's stop");
  }
}

Error sim::startProduct(Threads group, const Thread *&culprit) {
  RunningThread &first = group.front();
  if (group.size() != size_t{Warpgroup::subgroups} * Warpgroup::lanes)
    return misuse("starts a product in a warpgroup of only {0} threads",
                  group.size());
  llvm::SmallVector<Warpgroup::Words, 128> words;
  for (const Thread &thread : group) {
    if (thread.product.common != first.product.common) {
      culprit = &thread;
      return misuse("does not start the same product as thread {0}",
                    first.threadId);
    }
    words.push_back(thread.product.held);
  }
  Expected<uint32_t> sums =
      getWarpgroup(first).start(first.product.common, words, first.place);
  if (!sums)
    return sums.takeError();
  for (Thread &thread : group)
    thread.results[0] = *sums;
  return Error::success();
}
