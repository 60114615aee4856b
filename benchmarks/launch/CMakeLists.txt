# Such a program loads libcuda itself, so it builds without CUDA. It also runs
# from the archive.
function(tenon_use_harness program)
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_link_libraries(${program} PRIVATE tenon pthread ${CMAKE_DL_LIBS})
  set_target_properties(${program} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../tenon/lib")
endfunction()

add_executable(tenon-launch-cost LaunchCost.cpp)
tenon_use_harness(tenon-launch-cost)

add_executable(tenon-soak Soak.cpp)
tenon_use_harness(tenon-soak)
