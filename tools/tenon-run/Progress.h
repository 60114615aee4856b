//===- Progress.h - Shows how tuning goes -----------------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_PROGRESS_H
#define TENON_TOOLS_TENON_RUN_PROGRESS_H

#include "tenon/tenon.h"

#include "llvm/Support/FormatVariadic.h"

namespace tenon::run {

/// A bar on standard error: redrawn on a terminal, and otherwise a line for
/// each tenth of the work.
class TuningProgress {
public:
  /// For `on_tuning_progress`.
  static bool update(void *self, const tenon_tuning_progress *progress) {
    static_cast<TuningProgress *>(self)->show(*progress);
    return true;
  }

  /// Ends the bar's line, and returns the outcome.
  std::string finish() const {
    if (!last)
      return "nothing to do; the cache has a schedule for each kernel";
    if (llvm::errs().is_displayed())
      llvm::errs() << "\n";
    return describe(*last);
  }

private:
  static std::string describe(const tenon_tuning_progress &progress) {
    return llvm::formatv("{0} tried, {1} rejected, {2:f2} us -> {3:f2} us",
                         progress.schedules_tried, progress.schedules_rejected,
                         progress.initial_microseconds,
                         progress.best_microseconds);
  }

  void show(const tenon_tuning_progress &progress) {
    constexpr int width = 20;
    auto scale = [](double fraction, int to) -> int { return fraction * to; };
    int filled = scale(progress.fraction, width);
    std::string line =
        llvm::formatv("tuning [{0}{1}] {2}", std::string(filled, '#'),
                      std::string(width - filled, '.'), describe(progress));
    if (llvm::errs().is_displayed())
      llvm::errs() << "\r" << line << "\x1B[K";
    else if (!last || scale(progress.fraction, 10) > scale(last->fraction, 10))
      llvm::errs() << line << "\n";
    last = progress;
  }

  std::optional<tenon_tuning_progress> last;
};

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_PROGRESS_H
