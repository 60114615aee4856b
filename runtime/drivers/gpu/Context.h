//===- Context.h - What lasts as long as a GPU is in use --------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H
#define TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H

#include "drivers/gpu/KnownPages.h"
#include "drivers/gpu/MailboxPool.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"

#include <map>
#include <mutex>
#include <vector>

namespace tenon::gpu {

/// What all of Tenon's handles to one GPU share. It is never destroyed, because
/// queued kernels and captured graphs outlive those handles.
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

  /// Calls `body` with this GPU current, then restores the thread's own.
  llvm::Error run(llvm::function_ref<llvm::Error()> body) const {
    return Vendor::runOn(gpu, body);
  }

  /// Like run, for calls such as loads and allocations that would otherwise
  /// invalidate a stream capture in progress.
  llvm::Error runBesideCapture(llvm::function_ref<llvm::Error()> body) const {
    return run([&]() -> llvm::Error {
      auto mode = Vendor::relaxedCapture;
      if (auto error = Vendor::exchangeCaptureMode(&mode))
        return error;
      llvm::scope_exit restore(
          [&] { llvm::consumeError(Vendor::exchangeCaptureMode(&mode)); });
      return body();
    });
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

private:
  static llvm::Expected<Context &> getOrCreate(int device) {
    static std::mutex registryMutex;
    static auto &registry = *new std::map<int, std::unique_ptr<Context>>;
    std::lock_guard lock(registryMutex);
    std::unique_ptr<Context> &entry = registry[device];
    if (entry)
      return *entry;

    auto context = std::make_unique<Context>();
    if (auto error = Vendor::retainGpu(&context->gpu, device))
      return error;
    if (auto error = context->runBesideCapture(
            [&] { return context->mailboxes.allocate(); }))
      return error;
    entry = std::move(context);
    return *entry;
  }

  Vendor::Gpu gpu{};
  MailboxPool<Vendor> mailboxes;
  KnownPages knownPages;

  std::mutex mutex;
  std::vector<typename Vendor::Module> retired;
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_CONTEXT_H
