//===- Comparison.cpp - What --check and --against do ---------------------===//

#include "Comparison.h"

#include "EdgeValues.h"
#include "Support.h"

using namespace tenon;
using namespace tenon::run;
using llvm::Error;
using llvm::Expected;

/// Words the outcome of `compare`, a call of the reference evaluator.
static Expected<std::string>
judge(llvm::StringRef what, const Job &job,
      llvm::function_ref<tenon_error *(tenon_internal_comparison *)> compare) {
  tenon_internal_comparison outcome = {};
  if (Error error = toError(compare(&outcome)))
    return fail("{0} failed: {1}", what, llvm::toString(std::move(error)));
  if (Error error = toError(outcome.blindness))
    return fail("{0} failed: {1}; try other inputs, or a part of the program",
                what, llvm::toString(std::move(error)));
  if (llvm::none_of(job.outputs, std::mem_fn(&Array::getByteCount)))
    return fail("{0} failed: the results are empty, so nothing was compared",
                what);
  std::string line = llvm::formatv("{0}: passed, largest error {1:e2}", what,
                                   outcome.max_error);
  if (outcome.undetermined != 0)
    line += llvm::formatv("; the program leaves {0} element(s) undetermined",
                          outcome.undetermined);
  return line;
}

Expected<std::string> run::check(const Job &job) {
  return judge("check", job, [&](tenon_internal_comparison *outcome) {
    return tenon_internal_check(job.program, getViews(job.inputs).data(),
                                job.inputs.size(), getViews(job.outputs).data(),
                                job.outputs.size(), outcome);
  });
}

Expected<std::string> run::compare(const Job &job, const tenon_program *other) {
  auto compareOn = [&](bool edges, tenon_internal_comparison *outcome) {
    return tenon_internal_compare(job.program, other,
                                  getViews(job.inputs).data(),
                                  job.inputs.size(), edges, outcome);
  };
  Expected<std::string> line =
      judge("comparison", job, std::bind_front(compareOn, /*edges=*/false));
  if (!line)
    return line;

  size_t count = 0;
  if (Error error = tryEdgeValues(job.inputs, [&](llvm::StringRef name) {
        ++count;
        // Edge values may well leave nothing to compare.
        tenon_internal_comparison outcome = {};
        Error error = toError(compareOn(/*edges=*/true, &outcome));
        tenon_error_release(outcome.blindness);
        return error ? fail("comparison failed: {0}, on inputs with {1}",
                            llvm::toString(std::move(error)), name)
                     : Error::success();
      }))
    return error;
  if (count != 0)
    *line += llvm::formatv("; also on {0} sets of edge values", count);
  return line;
}
