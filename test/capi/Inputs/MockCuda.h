//===- MockCuda.h - A libcuda that prints what it is asked ------*- C++ -*-===//
//
// Like the real driver, it refuses work without a context, and loads during a
// capture unless the mode is relaxed. The environment may set MOCK_CUDA_CARD to
// "capability,units,memory's MHz,bus's bits,L2's MiB".
//
//===----------------------------------------------------------------------===//

#ifndef TENON_TEST_CAPI_INPUTS_MOCKCUDA_H
#define TENON_TEST_CAPI_INPUTS_MOCKCUDA_H

#include "drivers/cuda/Types.h"

namespace tenon::cuda {
#define TENON_CUDA_FUNCTION(symbol, ...)                                       \
  extern "C" [[gnu::visibility("default")]] CUresult symbol(__VA_ARGS__);
#include "drivers/cuda/Api.def"
} // namespace tenon::cuda

#endif // TENON_TEST_CAPI_INPUTS_MOCKCUDA_H
