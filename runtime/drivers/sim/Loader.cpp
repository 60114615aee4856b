//===- Loader.cpp - Links simulated kernels into the process --------------===//

#include "Loader.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/Forks.h"
#include "tenon/Plan/MatrixInstruction.h"

#include "llvm/ExecutionEngine/Orc/EPCDynamicLibrarySearchGenerator.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

using namespace llvm;
using namespace tenon;
using namespace tenon::sim;

struct Loader::Session {
  explicit Session(std::unique_ptr<orc::ExecutorProcessControl> process)
      : orc(std::move(process)), linker(orc),
        system(orc.createBareJITDylib("system")) {
    // The default reporter prints.
    orc.setErrorReporter(
        [this](Error error) { reported += toString(std::move(error)) + "; "; });
  }
  ~Session() { consumeError(orc.endSession()); }

  Error link(orc::JITDylib &library, const Binary &binary, Kernel &kernel);

  Mutex mutex; ///< Guards all of the below.
  std::string reported;
  uint64_t kernelCount = 0;
  orc::ExecutionSession orc;
  orc::ObjectLinkingLayer linker;
  orc::JITDylib &system; ///< What kernels may call.
};

/// Each kernel has a library of its own, so that names need not be unique.
struct Loader::LinkedKernel : Kernel {
  LinkedKernel(std::shared_ptr<Session> session, orc::JITDylib &library)
      : session(std::move(session)), library(library) {}
  ~LinkedKernel() override {
    std::scoped_lock lock(session->mutex);
    consumeError(session->orc.removeJITDylib(library));
  }

  /// It takes up to three of the 65,530 mappings that Linux gives a process,
  /// and those run out long before memory. The default cache holds a thousand.
  uint64_t getOverheadBytes() const override { return 256 << 10; }

  std::shared_ptr<Session> session;
  orc::JITDylib &library;
};

Expected<Loader> Loader::create() {
  // Or a launch would make it, which a fork may cut.
  std::ignore = getMatrixInstructions();
  auto process = orc::SelfExecutorProcessControl::Create();
  if (!process)
    return process.takeError();
  auto session = std::make_shared<Session>(std::move(*process));
  // By name, because a host that loads Tenon with RTLD_LOCAL need not see them.
  for (const char *name : {"libm.so.6", "libgcc_s.so.1"}) {
    auto symbols =
        orc::EPCDynamicLibrarySearchGenerator::Load(session->orc, name);
    if (!symbols)
      return makeError(ErrorKind::Device, "cannot start the simulator: " +
                                              toString(symbols.takeError()));
    session->system.addGenerator(std::move(*symbols));
  }
  return Loader(std::move(session));
}

Error Loader::Session::link(orc::JITDylib &library, const Binary &binary,
                            Kernel &kernel) {
  library.addToLinkOrder(system);
  if (Error error =
          linker.add(library, MemoryBuffer::getMemBufferCopy(binary.image)))
    return error;
  auto entry = orc.lookup({&library}, binary.entry);
  if (!entry)
    return entry.takeError();
  auto frameBytes = orc.lookup({&library}, frameBytesSymbol);
  if (!frameBytes)
    return frameBytes.takeError();
  auto cluster = orc.lookup({&library}, clusterSymbol);
  if (!cluster)
    return cluster.takeError();
  kernel.name = binary.entry;
  kernel.entry = entry->toPtr<Entry>();
  kernel.frameBytes = *frameBytes->toPtr<const uint64_t *>();
  kernel.cluster = *cluster->toPtr<const decltype(kernel.cluster) *>();
  return Error::success();
}

Expected<std::shared_ptr<const LoadedKernel>>
Loader::load(const Binary &binary) const {
  std::shared_ptr<LinkedKernel> kernel; // Its destructor needs the lock.
  std::scoped_lock lock(session->mutex);
  kernel = std::make_shared<LinkedKernel>(
      session,
      session->orc.createBareJITDylib(std::to_string(session->kernelCount++)));
  if (Error error = session->link(kernel->library, binary, *kernel))
    return makeError(ErrorKind::Internal,
                     "cannot load kernel " + binary.entry + ": " +
                         std::exchange(session->reported, "") +
                         toString(std::move(error)));
  return kernel;
}
