add_executable(tenon-run
  Array.cpp
  Benchmark.cpp
  Comparison.cpp
  DeviceCall.cpp
  EdgeValues.cpp
  Inputs.cpp
  KernelFiles.cpp
  Npy.cpp
  OutputFiles.cpp
  tenon-run.cpp)
target_compile_definitions(tenon-run PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon-run PRIVATE tenon TenonPlan)
set_target_properties(tenon-run PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../lib")
