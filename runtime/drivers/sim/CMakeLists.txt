# A library of its own, so that tests can run kernels that no program compiles to.
add_library(TenonSimulator STATIC
  BulkTensor.cpp
  Cluster.cpp
  Grid.cpp
  Loader.cpp
  Matrices.cpp
  MemoryMap.cpp
  SharedMemory.cpp
  Simulate.cpp
  Warpgroup.cpp)
target_include_directories(TenonSimulator PUBLIC . ../..)
target_link_libraries(TenonSimulator PUBLIC TenonLLVM TenonPlan)

target_sources(tenon PRIVATE SimDriver.cpp)
target_link_libraries(tenon PRIVATE TenonSimulator)

# Its loops do all the arithmetic of a large product, and must be vectorised.
set_source_files_properties(Warpgroup.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
