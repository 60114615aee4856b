//===- MailboxPool.h - Zeroed memory for split reductions -------*- C++ -*-===//
//
// A kernel needs its mailbox zeroed and leaves it so. One slot therefore serves
// any sequence of kernels that cannot overlap, with no memset between them:
// those of one stream, or those that one stream added to one captured graph.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H
#define TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H

#include "Driver.h"
#include "drivers/gpu/Function.h"

#include "llvm/ADT/DenseMap.h"

#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace tenon::gpu {

template <typename Vendor>
class MailboxPool {
public:
  using Stream = Vendor::Stream;

  /// Allocates and zeroes the slots on the current GPU.
  llvm::Error allocate();

  /// A capture's id, and a stream that takes part in it.
  using CaptureKey = std::pair<uint64_t, Stream>;

  /// What a graph holds for as long as it lives, through a user object.
  struct Capture {
    MailboxPool *pool;
    CaptureKey key;
    uint64_t slot = 0;
    std::set<std::shared_ptr<const LoadedKernel>> kernels;
  };

  /// Null unless `stream` is being captured.
  llvm::Expected<Capture *> findCapture(Stream stream);

  /// Readies `dispatch` to be launched on `stream`, as part of any `capture`.
  /// Returns the address of the slot for its mailbox, or 0 if it has none or no
  /// slot can take it.
  llvm::Expected<uint64_t> claim(Stream stream, Capture *capture,
                                 const Dispatch &dispatch);

private:
  static constexpr size_t slotBytes = mailboxSlotBytes;
  static constexpr size_t slotCount = 256;
  /// Nothing reports the end of a stream, so its slot never comes back. The
  /// other slots are kept for graphs.
  static constexpr size_t maxStreams = slotCount / 2;

  llvm::Expected<uint64_t> claimForStream(Stream stream);
  static void releaseCapture(void *opaque);

  /// Returns 0 if none is free. The caller holds `mutex`.
  uint64_t takeSlot() {
    return freeSlots.empty() ? 0 : freeSlots.pop_back_val();
  }

  /// Never held across a call to the vendor, whose own thread takes it too.
  std::mutex mutex;
  llvm::SmallVector<uint64_t, 0> freeSlots;
  llvm::DenseMap<uint64_t, uint64_t> streamSlots;
  std::map<CaptureKey, Capture> captures;
};

template <typename Vendor>
llvm::Error MailboxPool<Vendor>::allocate() {
  constexpr size_t bytes = slotCount * slotBytes;
  typename Vendor::Address base{};
  if (auto error = Vendor::allocate(&base, bytes))
    return error;

  // The default stream would wait for the caller's, which may be capturing.
  Owned stream(Vendor::destroyStream);
  if (auto error = Vendor::createStream(&stream.handle, Vendor::nonBlocking))
    return error;
  if (auto error = Vendor::setWords(base, 0, bytes / 4, stream.handle))
    return error;
  if (auto error = Vendor::synchronize(stream.handle))
    return error;

  for (size_t offset = 0; offset < bytes; offset += slotBytes)
    freeSlots.push_back(std::bit_cast<uint64_t>(base) + offset);
  return llvm::Error::success();
}

template <typename Vendor>
llvm::Expected<uint64_t> MailboxPool<Vendor>::claim(Stream stream,
                                                    Capture *capture,
                                                    const Dispatch &dispatch) {
  bool wantsSlot =
      dispatch.mailboxArgument && dispatch.mailbox.size() <= slotBytes;
  if (!capture)
    return wantsSlot ? claimForStream(stream) : uint64_t{0};

  std::lock_guard lock(mutex);
  capture->kernels.insert(dispatch.kernel->shared_from_this());
  if (!wantsSlot)
    return 0;
  if (!capture->slot)
    capture->slot = takeSlot();
  return capture->slot;
}

template <typename Vendor>
llvm::Expected<uint64_t> MailboxPool<Vendor>::claimForStream(Stream stream) {
  llvm::Expected<std::optional<uint64_t>> identity = Vendor::identify(stream);
  if (!identity)
    return identity.takeError();
  std::optional<uint64_t> id = *identity;
  if (!id)
    return 0;

  std::lock_guard lock(mutex);
  uint64_t slot = streamSlots.lookup(*id);
  if (!slot && streamSlots.size() < maxStreams && !freeSlots.empty())
    slot = streamSlots[*id] = takeSlot();
  return slot;
}

template <typename Vendor>
auto MailboxPool<Vendor>::findCapture(Stream stream)
    -> llvm::Expected<Capture *> {
  auto status = Vendor::notCapturing;
  typename Vendor::CaptureId captureId = 0;
  typename Vendor::Graph graph = nullptr;
  if (auto error = Vendor::getCaptureInfo(stream, &status, &captureId, &graph,
                                          nullptr, nullptr))
    return error;
  if (status != Vendor::capturing)
    return nullptr;

  CaptureKey key{captureId, stream};
  std::unique_lock lock(mutex);
  auto [entry, isNew] = captures.try_emplace(key, Capture{this, key});
  Capture &capture = entry->second;
  lock.unlock();
  // Where nothing reports the end of a graph, it holds all this for good.
  if (!isNew || !Vendor::reportsEndOfGraph())
    return &capture;

  typename Vendor::UserObject object = nullptr;
  if (auto error = Vendor::createUserObject(&object, &capture, releaseCapture,
                                            1, Vendor::noDestructorSync)) {
    releaseCapture(&capture);
    return error;
  }
  if (auto error =
          Vendor::retainUserObject(graph, object, 1, Vendor::moveUserObject))
    return llvm::joinErrors(std::move(error),
                            Vendor::releaseUserObject(object, 1));
  return &capture;
}

/// Runs, maybe on a thread of the vendor's, once the graph, its copies and
/// their launches are all gone. It must not call the vendor.
template <typename Vendor>
void MailboxPool<Vendor>::releaseCapture(void *opaque) {
  auto &capture = *static_cast<Capture *>(opaque);
  MailboxPool &pool = *capture.pool;
  std::lock_guard lock(pool.mutex);
  if (capture.slot)
    pool.freeSlots.push_back(capture.slot);
  pool.captures.erase(CaptureKey(capture.key));
}

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_MAILBOXPOOL_H
