//===- Isolate.cpp - Keeps the compiler from ending its host --------------===//

#include "Isolate.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/Forks.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/SaveAndRestore.h"

#include <csetjmp>
#include <future>
#include <pthread.h>

using namespace tenon;
using llvm::Error;

/// Far more than `limits::nesting` levels need. Only the pages in use count,
/// and glibc keeps a stack of this size for the next thread.
constexpr size_t stackBytes = size_t{32} << 20;

/// Where a fatal error on this thread resumes, and what it said.
static thread_local std::jmp_buf *recovery;
static thread_local std::string fatalError;

/// An exception would skip the destructors of LLVM's frames, and then run those
/// of ours on what they left half done.
static void onFatalError(void *, const char *reason, bool) {
  if (!recovery) {
    llvm::errs() << "LLVM ERROR: " << reason << '\n';
    return;
  }
  fatalError = reason;
  std::longjmp(*recovery, 1);
}

/// Makes LLVM's containers fail as the standard ones do.
static void onBadAlloc(void *, const char *, bool) { throw std::bad_alloc(); }

static Error runRecoverably(llvm::function_ref<Error()> work) {
  std::jmp_buf here;
  llvm::SaveAndRestore innermost(recovery, &here);
  if (setjmp(here) != 0)
    return makeError(ErrorKind::Internal, "LLVM failed: " + fatalError);
  return work();
}

Error tenon::isolate(llvm::function_ref<Error()> work) {
  if (recovery)
    return runRecoverably(work);

  ForkBarrier
      barrier; // LLVM and the vendors' compilers have locks of their own.

  // These belong to Tenon's own copy of LLVM, not to the process.
  [[maybe_unused]] static const bool hasHandlers = [] {
    llvm::install_fatal_error_handler(onFatalError);
    llvm::install_bad_alloc_error_handler(onBadAlloc);
    return true;
  }();

  using Task = std::packaged_task<Error()>;
  Task task([&] { return runRecoverably(work); });
  std::future<Error> result = task.get_future();
  auto start = [](void *task) -> void * {
    ForkBarrier::inherit();
    (*static_cast<Task *>(task))();
    return nullptr;
  };

  // llvm::thread aborts if it cannot start, and std::thread has no stack size.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  llvm::scope_exit destroy([&] { pthread_attr_destroy(&attributes); });
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread;
  if (int code = pthread_create(&thread, &attributes, start, &task))
    return makeError(ErrorKind::Unsupported,
                     "cannot start a thread for the compiler: " +
                         std::generic_category().message(code));
  pthread_join(thread, nullptr);
  return result.get();
}
