// Written by `python -m benchmarks.fit`, from benchmarks/fit/timings.

{"sm_90", {}},
