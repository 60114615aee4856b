//===- Driver.h - What runs kernels -----------------------------*- C++ -*-===//
//
// The runtime plans, checks and packs a call; a driver only loads binaries and
// runs them. Any method may be called from several threads at once.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVER_H
#define TENON_RUNTIME_DRIVER_H

#include "tenon/Plan/Recipe.h"
#include "tenon/Plan/Target.h"
#include "tenon/tenon.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstddef>

namespace tenon {

/// A binary that a driver has loaded. Each driver derives its own. The runtime
/// drops its kernels before their driver.
class LoadedKernel : public std::enable_shared_from_this<LoadedKernel> {
public:
  virtual ~LoadedKernel() = default;

  /// What it counts as in the memory cache, beyond the size of its binary.
  virtual uint64_t getOverheadBytes() const { return 0; }
};

/// Device memory, which only the simulator can dereference.
using Region = llvm::MutableArrayRef<std::byte>;

/// A tensor of a call.
struct TensorView {
  std::byte *data; ///< The element at index 0.
  int elementBytes;
  llvm::ArrayRef<int64_t> sizes;
  llvm::ArrayRef<int64_t> strides; ///< In elements, of any sign.
  llvm::StringRef name;            ///< "input 1 (%w)".
  /// What the program declares of an input, and of an output.
  bool isSettled = false, isUpdate = false;
};

/// A part of the workspace. Outside its lifetime, other buffers have its bytes.
struct BufferView {
  Region bytes;
  Lifetime lifetime; ///< Indexes the call's dispatches.
};

/// A TensorMap worked out for exact sizes.
struct PlannedTensorMap {
  uint64_t serial; ///< Positive, and never given to another.
  const TensorMap *map;
  uint64_t offsetBytes;
  llvm::SmallVector<uint64_t, 5> sizes, strideBytes;
  llvm::SmallVector<uint32_t, 5> box;
};

/// One kernel of a call.
struct Dispatch {
  const LoadedKernel *kernel;
  std::array<uint32_t, 2> grid;
  int threads;
  int sharedBytes;

  /// One word for each parameter, with its value in the low bytes.
  llvm::MutableArrayRef<uint64_t> arguments;
  /// The remaining parameters, which only a target with warpgroups has.
  llvm::ArrayRef<PlannedTensorMap> tensorMaps;

  /// Room in the workspace for the kernel's mailbox: a multiple of 16 bytes,
  /// with any contents, and empty if there is no mailbox. The driver either
  /// zeroes it before the kernel runs, or points `*mailboxArgument` at zeroed
  /// memory of its own.
  Region mailbox;
  /// The word of `arguments` that holds the mailbox's address, if one does.
  uint64_t *mailboxArgument = nullptr;
};

/// One launch of a plan, already checked.
struct Call {
  llvm::ArrayRef<Dispatch> dispatches; ///< In stream order.

  /// All the memory that the kernels may touch, mailboxes aside. Scalars are
  /// not among the inputs. An output shares no byte with any of the others,
  /// unless it replaces an input that has the same `data`.
  llvm::ArrayRef<TensorView> inputs, outputs;
  llvm::ArrayRef<BufferView> buffers;
  Region workspace; ///< Holds the buffers, and the room for mailboxes.

  void *stream;
  /// Whether the first kernel may start before the stream's previous one ends.
  bool overlapPrevious;
  /// If not null, a driver that makes its caller wait asks this now and then.
  bool (*isInterrupted)() = nullptr;
};

class Driver {
public:
  virtual ~Driver() = default;

  /// The full device name, such as "cuda:0" or "sim:sm_90".
  const std::string &getName() const { return name; }
  const Target &getTarget() const { return target; }
  tenon_location getLocation() const { return location; }

  virtual llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &binary) = 0;
  virtual llvm::Error launch(const Call &call) = 0;

  // Only tuning and Tenon's own tools use the rest. The defaults
  // suit a device whose memory is the host's.

  /// If `stream` is being captured, its graph holds `object` while it can run.
  virtual llvm::Error keepWithGraph(void *stream,
                                    const std::shared_ptr<const void> &object);
  virtual llvm::Expected<void *> allocate(size_t bytes);
  virtual void free(void *memory);
  virtual llvm::Error copy(void *to, const void *from, size_t bytes);
  virtual llvm::Expected<double>
  time(llvm::function_ref<llvm::Error(void *stream)> enqueue);

protected:
  Driver(std::string name, Target target,
         tenon_location location = {TENON_LOCATION_HOST, 0})
      : name(std::move(name)), target(std::move(target)), location(location) {}

private:
  std::string name;
  Target target;
  tenon_location location;
};

/// Opens a device as tenon_device_open names it. `checked` is for a simulator.
llvm::Expected<std::unique_ptr<Driver>> openDriver(llvm::StringRef name,
                                                   bool checked);

llvm::Expected<int> countCudaDevices();
llvm::Expected<std::unique_ptr<Driver>> openCudaDriver(int ordinal);

llvm::Expected<int> countHipDevices();
llvm::Expected<std::unique_ptr<Driver>> openHipDriver(int ordinal);

/// Simulates `arch`, which lookUpTarget must know.
llvm::Expected<std::unique_ptr<Driver>> openSimDriver(llvm::StringRef arch,
                                                      bool checked);

/// Compiles for `arch`, but neither loads nor launches. With `assembly`, the
/// images are text for reading.
llvm::Expected<std::unique_ptr<Driver>> openOfflineDriver(llvm::StringRef arch,
                                                          bool assembly);

} // namespace tenon

#endif // TENON_RUNTIME_DRIVER_H
