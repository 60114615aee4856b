//===- Captures.h - What captured graphs hold -------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_CAPTURES_H
#define TENON_RUNTIME_DRIVERS_GPU_CAPTURES_H

#include "drivers/gpu/MailboxPool.h"

#include <map>
#include <memory>
#include <mutex>
#include <set>

namespace tenon::gpu {

template <typename Vendor>
class Captures {
public:
  /// What a graph needs for as long as it, or any copy of it, can run.
  struct Capture {
    void keep(const std::shared_ptr<const void> &object) {
      std::lock_guard lock(owner->mutex);
      objects.insert(object);
    }

    Captures *owner;
    uint64_t id;
    MailboxPool<Vendor>::Loans slots{};
    std::set<std::shared_ptr<const void>> objects;
  };

  explicit Captures(MailboxPool<Vendor> &pool) : pool(pool) {}

  /// Null unless `stream` is being captured.
  llvm::Expected<Capture *> find(Vendor::Stream stream) {
    auto status = Vendor::notCapturing;
    typename Vendor::CaptureId id = 0;
    typename Vendor::Graph graph = nullptr;
    if (auto error = Vendor::getCaptureInfo(stream, &status, &id, &graph,
                                            nullptr, nullptr))
      return error;
    if (status != Vendor::capturing)
      return nullptr;

    // Graphs that never end count as one, so capturing again takes no more.
    if (!Vendor::reportsEndOfGraph)
      id = 0;
    std::unique_lock lock(mutex);
    auto [entry, isNew] = captures.try_emplace(id, Capture{this, id});
    lock.unlock();
    Capture *capture = &entry->second;
    if constexpr (Vendor::reportsEndOfGraph)
      if (isNew)
        if (auto error = Vendor::atEndOfGraph(graph, release, capture))
          return error;
    return capture;
  }

private:
  /// It must not call the vendor.
  static void release(void *opaque) {
    auto &capture = *static_cast<Capture *>(opaque);
    Captures &owner = *capture.owner;
    owner.pool.takeBack(capture.slots);
    std::lock_guard lock(owner.mutex);
    owner.captures.erase(uint64_t{capture.id});
  }

  MailboxPool<Vendor> &pool;
  /// Never held across a call to the vendor, whose own thread takes it too.
  std::mutex mutex;
  std::map<uint64_t, Capture> captures;
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_CAPTURES_H
