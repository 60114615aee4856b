# Only `./dev lint` builds this. Its symbols come from the clang-tidy that loads it.
add_library(SkipSystemHeaders MODULE EXCLUDE_FROM_ALL SkipSystemHeaders.cpp)
target_compile_options(SkipSystemHeaders PRIVATE -O0 -fvisibility=default)
