//===- Forks.h - Locks that a child process can take ------------*- C++ -*-===//
//
// A child has only the thread that forked, so what the others were in the
// middle of stays locked and half done. Hence a fork waits until no thread is
// in such a place, and lets none enter meanwhile. A warm call has none of them.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_FORKS_H
#define TENON_PLAN_FORKS_H

#include <atomic>
#include <mutex>
#include <thread>

namespace tenon {

/// Another thread's fork waits while one of these lives. They nest. Their
/// thread must not call back into the host, whose locks the forking one may
/// hold.
class ForkBarrier {
public:
  /// For a thread that works for another, which waits behind a barrier.
  static void inherit();

  ForkBarrier() { raise(); }
  ~ForkBarrier() { lower(); }
  ForkBarrier(const ForkBarrier &) = delete;
  ForkBarrier &operator=(const ForkBarrier &) = delete;

private:
  friend class Mutex;
  static void raise();
  static void lower();
};

/// Is held behind a ForkBarrier.
class Mutex {
public:
  void lock() {
    ForkBarrier::raise();
    mutex.lock();
  }

  void unlock() {
    mutex.unlock();
    ForkBarrier::lower();
  }

private:
  std::mutex mutex;
};

/// For a few instructions that a fork may cut short without harm. It is held in
/// the name of one generation of processes, so a child finds it free.
class SpinLock {
public:
  void lock() {
    while (holder.exchange(generation, std::memory_order_acquire) == generation)
      std::this_thread::yield();
  }

  void unlock() { holder.store(0, std::memory_order_release); }

  static inline unsigned generation = 1; ///< One more than the parent's.

private:
  std::atomic<unsigned> holder = 0;
};

} // namespace tenon

#endif // TENON_PLAN_FORKS_H
