//===- Context.h - What lasts as long as a GPU is in use --------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H
#define TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H

#include "drivers/gpu/Captures.h"
#include "drivers/gpu/KnownPages.h"
#include "drivers/gpu/MailboxPool.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <map>
#include <mutex>
#include <vector>

namespace tenon::gpu {

/// What all of Tenon's handles to one GPU share, until the GPU is reset. It is
/// never destroyed, because queued kernels and captured graphs outlive those
/// handles.
template <typename Vendor>
class Context {
public:
  /// The context of `device`, for a new handle.
  static llvm::Expected<Context &> open(int device) {
    llvm::Expected<Context &> context = getOrCreate(device);
    if (context)
      if (auto error = context->unloadRetired())
        return error;
    return context;
  }

  /// Calls `body` with this GPU current, then restores the thread's own. Once
  /// the GPU has been reset it fails, so nothing touches what is gone.
  llvm::Error run(llvm::function_ref<llvm::Error()> body) const {
    return Vendor::runOn(gpu, body);
  }

  llvm::Error runBesideCapture(llvm::function_ref<llvm::Error()> body) const {
    return run([&] { return besideCapture<Vendor>(body); });
  }

  /// Leaves `module` to be unloaded later. The last user of a module may be a
  /// graph's destructor, which must not call the vendor, or a plan whose
  /// release should not wait for the GPU.
  void retire(Vendor::Module module) {
    std::lock_guard lock(mutex);
    retired.push_back(module);
  }

  /// Called before each load, so that modules cannot pile up. Their launches
  /// may still be queued: CUDA waits for those, and in HIP each holds its
  /// kernel. Synchronising here instead would invalidate other threads'
  /// captures.
  llvm::Error unloadRetired() {
    std::vector<typename Vendor::Module> modules;
    {
      std::lock_guard lock(mutex);
      modules.swap(retired);
    }
    return runBesideCapture([&] {
      llvm::Error errors = llvm::Error::success();
      for (typename Vendor::Module module : modules)
        errors = llvm::joinErrors(std::move(errors), Vendor::unload(module));
      return errors;
    });
  }

  /// Whether `address` is in device, managed or pinned memory. This GPU must be
  /// current.
  llvm::Expected<bool> canReach(const void *address) {
    if (knownPages.contains(address))
      return true;
    llvm::Expected<bool> isKnown = Vendor::knowsAddress(address);
    if (isKnown && *isKnown)
      knownPages.insert(address);
    return isKnown;
  }

  MailboxPool<Vendor> &getMailboxes() { return mailboxes; }
  Captures<Vendor> &getCaptures() { return captures; }

private:
  static llvm::Expected<Context &> getOrCreate(int device) {
    static std::mutex registryMutex;
    static auto &registry =
        *new std::map<int, std::vector<std::unique_ptr<Context>>>;
    std::lock_guard lock(registryMutex);
    std::vector<std::unique_ptr<Context>> &lives = registry[device];
    if (!lives.empty() && !Vendor::wasReset(lives.back()->gpu))
      return *lives.back();

    auto context = std::make_unique<Context>();
    if (auto error = Vendor::retainGpu(context->gpu, device))
      return error;
    if (auto error = context->run([&] {
          auto pool = context->mailboxes.grow();
          return pool ? Vendor::watchForReset(context->gpu, *pool)
                      : pool.takeError();
        }))
      return error;
    return *lives.emplace_back(std::move(context));
  }

  Vendor::Gpu gpu{};
  MailboxPool<Vendor> mailboxes;
  Captures<Vendor> captures{mailboxes};
  KnownPages knownPages;

  std::mutex mutex;
  std::vector<typename Vendor::Module> retired;
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H
