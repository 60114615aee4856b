//===- GpuDriver.h - What the CUDA and HIP drivers share --------*- C++ -*-===//
//
// HIP mirrors CUDA call for call, so the code in this folder is written once,
// over a `Vendor` that gives each call a neutral name. cuda/Vendor.h documents
// its members. A driver adds how to load a kernel and how to queue one.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_GPUDRIVER_H
#define TENON_RUNTIME_DRIVERS_GPU_GPUDRIVER_H

#include "Driver.h"
#include "drivers/gpu/Context.h"
#include "drivers/gpu/Timer.h"

#include <bit>

namespace tenon::gpu {

template <typename Vendor>
class GpuDriver : public Driver {
public:
  llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &binary) final {
    if (auto error = context.unloadRetired())
      return error;
    auto kernel = std::make_shared<Kernel>(context);
    if (auto error =
            context.runBesideCapture([&] { return loadInto(*kernel, binary); }))
      return error;
    return kernel;
  }

  llvm::Error launch(const Call &call) override {
    return context.run([&] { return enqueueAll(call); });
  }

  llvm::Error keepWithGraph(void *stream,
                            const std::shared_ptr<const void> &object) final {
    return context.run([&] {
      auto capture = context.getCaptures().find(static_cast<Stream>(stream));
      if (capture && *capture)
        (*capture)->keep(object);
      return capture.takeError();
    });
  }

  llvm::Expected<void *> allocate(size_t bytes) final {
    Address memory{};
    if (auto error = context.run([&] {
          return Vendor::allocate(&memory, std::max<size_t>(bytes, 1));
        }))
      return error;
    return std::bit_cast<void *>(std::bit_cast<uintptr_t>(memory));
  }

  void free(void *memory) final {
    llvm::consumeError(
        context.run([&] { return Vendor::free(toAddress(memory)); }));
  }

  llvm::Error copy(void *to, const void *from, size_t bytes) final {
    return context.run([&]() -> llvm::Error {
      if (bytes != 0)
        if (auto error = Vendor::copy(toAddress(to), toAddress(from), bytes))
          return error;
      // A copy to the device may return before it is done.
      return Vendor::synchronize(nullptr);
    });
  }

  llvm::Expected<double>
  time(llvm::function_ref<llvm::Error(void *)> enqueue) final {
    double seconds = 0;
    if (auto error =
            context.run([&] { return timeAsGraph<Vendor>(enqueue, seconds); }))
      return error;
    return seconds;
  }

protected:
  using Stream = Vendor::Stream;
  using Address = Vendor::Address; ///< An integer in CUDA, a pointer in HIP.

  struct Kernel final : LoadedKernel {
    explicit Kernel(Context<Vendor> &context) : context(context) {}
    ~Kernel() override {
      if (module)
        context.retire(module);
    }

    Context<Vendor> &context;
    Vendor::Module module = nullptr;
    Vendor::Entry entry = nullptr;
  };

  GpuDriver(std::string name, Target target, tenon_location location,
            Context<Vendor> &context)
      : Driver(std::move(name), std::move(target), location), context(context) {
  }

  // Both are called with the context current.
  virtual llvm::Error loadInto(Kernel &kernel, const Binary &binary) = 0;
  /// With `overlap`, the kernel may start before the stream's last has ended.
  virtual llvm::Error enqueue(const Dispatch &dispatch, Stream stream,
                              bool overlap) = 0;

  static Vendor::Entry getEntry(const Dispatch &dispatch) {
    return static_cast<const Kernel *>(dispatch.kernel)->entry;
  }

  /// The vendor copies as many bytes from each as the kernel's parameter has.
  static llvm::SmallVector<void *, 32> getParameters(const Dispatch &dispatch) {
    llvm::SmallVector<void *, 32> parameters;
    for (uint64_t &argument : dispatch.arguments)
      parameters.push_back(&argument);
    return parameters;
  }

private:
  using Capture = Captures<Vendor>::Capture;

  static Address toAddress(const void *pointer) {
    return std::bit_cast<Address>(std::bit_cast<uintptr_t>(pointer));
  }

  /// A kernel that touched such an address would spoil the context for the
  /// whole process.
  llvm::Error checkAddress(const void *address, llvm::StringRef name) {
    llvm::Expected<bool> isReachable = context.canReach(address);
    if (!isReachable)
      return isReachable.takeError();
    if (!*isReachable)
      return invalid("{0} is not in memory that {1} can reach: its address, "
                     "{2}, is neither device, managed nor pinned memory",
                     name, getName(), address);
    return llvm::Error::success();
  }

  llvm::Error checkAddresses(const Call &call) {
    for (llvm::ArrayRef<TensorView> tensors : {call.inputs, call.outputs})
      for (const TensorView &tensor : tensors)
        if (!llvm::is_contained(tensor.sizes, 0))
          if (auto error = checkAddress(tensor.data, tensor.name))
            return error;
    if (call.workspace.empty())
      return llvm::Error::success();
    return checkAddress(call.workspace.data(), "the workspace");
  }

  /// The address of the slot for `dispatch`'s mailbox, or 0 if it has none or
  /// no slot can take it.
  llvm::Expected<uint64_t> findSlot(const Call &call, const Dispatch &dispatch,
                                    Capture *capture) {
    if (!dispatch.mailboxArgument || dispatch.mailbox.size() > mailboxSlotBytes)
      return 0;
    auto *stream = static_cast<Stream>(call.stream);
    MailboxPool<Vendor> &pool = context.getMailboxes();
    if (!capture)
      return pool.lendToStream(stream);
    return pool.lendToGraph(capture->slots, stream, call.workspace.data());
  }

  /// Gives `dispatch` a zeroed mailbox, if it needs one. Returns whether that
  /// queued work on the stream.
  llvm::Expected<bool>
  prepareMailbox(const Call &call, const Dispatch &dispatch, Capture *capture) {
    llvm::Expected<uint64_t> slot = findSlot(call, dispatch, capture);
    if (!slot)
      return slot.takeError();
    if (*slot)
      *dispatch.mailboxArgument = *slot;
    if (*slot || dispatch.mailbox.empty())
      return false;
    if (auto error = Vendor::setWords(toAddress(dispatch.mailbox.data()), 0,
                                      dispatch.mailbox.size() / 4,
                                      static_cast<Stream>(call.stream)))
      return error;
    return true;
  }

  llvm::Error enqueueAll(const Call &call) {
    auto *stream = static_cast<Stream>(call.stream);
    llvm::Expected<Capture *> capture = context.getCaptures().find(stream);
    if (!capture)
      return capture.takeError();
    // Memory that a graph allocates is not mapped until the graph runs.
    if (!*capture)
      if (auto error = checkAddresses(call))
        return error;

    bool overlap = call.overlapPrevious;
    for (const Dispatch &dispatch : call.dispatches) {
      if (*capture)
        (*capture)->keep(dispatch.kernel->shared_from_this());
      llvm::Expected<bool> followsMemset =
          prepareMailbox(call, dispatch, *capture);
      if (!followsMemset)
        return followsMemset.takeError();
      // Only a kernel can be overlapped.
      if (auto error = enqueue(dispatch, stream, overlap && !*followsMemset))
        return error;
      overlap = true;
    }
    return llvm::Error::success();
  }

  Context<Vendor> &context;
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_GPUDRIVER_H
