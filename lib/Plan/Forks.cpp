//===- Forks.cpp - Locks that a child process can take --------------------===//

#include "tenon/Plan/Forks.h"

#include <pthread.h>

using namespace tenon;

/// Barriers read it, and a fork writes it. Were readers preferred, threads that
/// compile by turns would put off a fork for ever.
constexpr pthread_rwlock_t openGate =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_rwlock_t gate = openGate;

static thread_local unsigned barriers;

void ForkBarrier::inherit() { ++barriers; }

void ForkBarrier::raise() {
  if (barriers++ == 0)
    pthread_rwlock_rdlock(&gate);
}

void ForkBarrier::lower() {
  if (--barriers == 0)
    pthread_rwlock_unlock(&gate);
}

// A thread cannot wait for itself. If it forks from behind a barrier, that is a
// vendor's library or a crash handler which is about to run another program.

static void beforeFork() {
  if (barriers == 0)
    pthread_rwlock_wrlock(&gate);
}

static void inParent() {
  if (barriers == 0)
    pthread_rwlock_unlock(&gate);
}

static void inChild() {
  ++SpinLock::generation;
  if (barriers == 0)
    gate = openGate;
}

[[gnu::constructor]] static void watchForks() {
  pthread_atfork(beforeFork, inParent, inChild);
}
