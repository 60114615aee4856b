//===- FuzzNpy.cpp - Any bytes are an array or an error -------------------===//

#include "Npy.h"

using namespace tenon::run;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::optional<Array> array = llvm::expectedToOptional(
      decodeNpy({data, size}, {TENON_DTYPE_FLOAT8_E4M3FN, 8, 1}));
  // Results are signless, and have few axes.
  if (!array || array->getDType().code == TENON_DTYPE_UINT ||
      array->getShape().size() > 64)
    return 0;

  std::string file = encodeNpyHeader(*array);
  file.append(array->getBytes().begin(), array->getBytes().end());
  if (llvm::ExitOnError()(decodeNpy(file, array->getDType())).summarize() !=
      array->summarize())
    std::abort();
  return 0;
}
