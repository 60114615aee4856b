//===- MailboxPool.h - Zeroed memory for split reductions -------*- C++ -*-===//
//
// A kernel needs its mailbox zeroed and leaves it so. One slot therefore serves
// any sequence of kernels that cannot overlap, with no memset between them.
//
// A stream's kernels are such a sequence, unless they are captured: a graph's
// edges are its owner's to set, during the capture and after it. But whatever
// those become, launches that can overlap have workspaces of their own. So in a
// graph, only launches that share a workspace share a slot.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H
#define TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H

#include "drivers/gpu/CaptureMode.h"
#include "drivers/gpu/Function.h"

#include "tenon/Plan/Recipe.h"

#include "llvm/ADT/DenseMap.h"

#include <bit>
#include <mutex>
#include <optional>

namespace tenon::gpu {

/// Except for `takeBack`, its methods need its GPU to be current.
template <typename Vendor>
class MailboxPool {
public:
  using Stream = Vendor::Stream;
  using Address = Vendor::Address;

  /// A stream, and the address of a workspace or else 0.
  using Borrower = std::pair<uint64_t, uint64_t>;
  /// The slot of each. Only the pool may touch it.
  using Loans = llvm::DenseMap<Borrower, uint64_t>;

  /// Adds a block of slots, which is never freed.
  llvm::Expected<Address> grow();

  // Both return the address of a slot, or 0 if there is none to be had.
  llvm::Expected<uint64_t> lendToStream(Stream stream);
  uint64_t lendToGraph(Loans &loans, Stream stream, const void *workspace) {
    return lend(loans, {std::bit_cast<uintptr_t>(stream),
                        std::bit_cast<uintptr_t>(workspace)});
  }

  /// Does not call the vendor.
  void takeBack(const Loans &loans) {
    std::lock_guard lock(mutex);
    llvm::append_range(returned, llvm::make_second_range(loans));
  }

private:
  static constexpr size_t slotBytes = mailboxSlotBytes;
  static constexpr size_t blockBytes = 256 * slotBytes;
  /// Nothing reports the end of a stream, so its slot never comes back.
  static constexpr size_t maxStreams = 128;

  uint64_t lend(Loans &loans, Borrower borrower, size_t maxLoans = SIZE_MAX);
  bool refill();
  /// Zeroes `bytes` from each start, and frees the slots there.
  llvm::Error stock(llvm::ArrayRef<uint64_t> starts, size_t bytes);

  /// Never held across a call to the vendor, whose own thread takes it too.
  std::mutex mutex;
  llvm::SmallVector<uint64_t, 0> zeroed;
  /// A graph that was run against the rules may have left anything in these.
  llvm::SmallVector<uint64_t, 0> returned;
  Loans streamLoans;
};

template <typename Vendor>
auto MailboxPool<Vendor>::grow() -> llvm::Expected<Address> {
  Address block{};
  if (auto error = besideCapture<Vendor>(
          [&] { return Vendor::allocate(&block, blockBytes); }))
    return error;
  if (auto error = stock(std::bit_cast<uint64_t>(block), blockBytes))
    return error;
  return block;
}

template <typename Vendor>
llvm::Error MailboxPool<Vendor>::stock(llvm::ArrayRef<uint64_t> starts,
                                       size_t bytes) {
  auto zero = [&]() -> llvm::Error {
    // The default stream would wait for the caller's, which may be capturing.
    Owned stream(Vendor::destroyStream);
    if (auto error = Vendor::createStream(&stream.handle, Vendor::nonBlocking))
      return error;
    for (uint64_t start : starts)
      if (auto error = Vendor::setWords(std::bit_cast<Address>(start), 0,
                                        bytes / 4, stream.handle))
        return error;
    return Vendor::synchronize(stream.handle);
  };
  if (auto error = besideCapture<Vendor>(zero))
    return error;

  std::lock_guard lock(mutex);
  for (uint64_t start : starts)
    for (size_t offset = 0; offset < bytes; offset += slotBytes)
      zeroed.push_back(start + offset);
  return llvm::Error::success();
}

/// A failure is no error, since a launch can do without a slot.
template <typename Vendor>
bool MailboxPool<Vendor>::refill() {
  llvm::SmallVector<uint64_t, 0> slots;
  {
    std::lock_guard lock(mutex);
    slots.swap(returned);
  }
  if (!slots.empty())
    return !llvm::errorToBool(stock(slots, slotBytes));
  return Vendor::allocatesBesideCapture() &&
         !llvm::errorToBool(grow().takeError());
}

template <typename Vendor>
uint64_t MailboxPool<Vendor>::lend(Loans &loans, Borrower borrower,
                                   size_t maxLoans) {
  do {
    std::lock_guard lock(mutex);
    uint64_t slot = loans.lookup(borrower);
    if (slot || loans.size() >= maxLoans)
      return slot;
    if (!zeroed.empty())
      return loans[borrower] = zeroed.pop_back_val();
  } while (refill());
  return 0;
}

template <typename Vendor>
llvm::Expected<uint64_t> MailboxPool<Vendor>::lendToStream(Stream stream) {
  std::optional<uint64_t> id;
  if (auto error = Vendor::identify(stream).moveInto(id))
    return error;
  return id ? lend(streamLoans, {*id, 0}, maxStreams) : 0;
}

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H
