# test/sanitize.sh builds and runs these. Other builds only configure them, for
# the sake of clang-tidy.
function(tenon_add_fuzzer name)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${ARGN})
  target_compile_options(fuzz-${name} PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  target_include_directories(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
endfunction()

set(run ${PROJECT_SOURCE_DIR}/tools/tenon-run)
tenon_add_fuzzer(npy FuzzNpy.cpp ${run}/Array.cpp ${run}/Npy.cpp)
target_include_directories(fuzz-npy PRIVATE ${run})
target_link_libraries(fuzz-npy PRIVATE TenonPlan)

tenon_add_fuzzer(program FuzzProgram.cpp)
target_link_libraries(fuzz-program PRIVATE tenon)

tenon_add_fuzzer(cache FuzzCache.cpp ${PROJECT_SOURCE_DIR}/runtime/cache/Entry.cpp)
target_link_libraries(fuzz-cache PRIVATE TenonPlan)
