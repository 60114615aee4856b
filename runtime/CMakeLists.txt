add_library(tenon SHARED
  Aliasing.cpp
  Device.cpp
  Driver.cpp
  Footprint.cpp
  Immortal.c
  Operands.cpp
  Plan.cpp
  Workspace.cpp
  api/Devices.cpp
  api/Errors.cpp
  api/Internal.cpp
  api/Plans.cpp
  api/Programs.cpp
  cache/Entry.cpp
  cache/Folder.cpp
  cache/Key.cpp
  cache/Permissions.cpp
  drivers/cuda/Api.cpp
  drivers/cuda/CudaDriver.cpp
  drivers/hip/Api.cpp
  drivers/hip/HipDriver.cpp
  tuning/Bench.cpp
  tuning/Samples.cpp
  tuning/Tune.cpp)
target_include_directories(tenon PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon PRIVATE TenonCodegen TenonPlan TenonReference ${CMAKE_DL_LIBS})
set_source_files_properties(api/Internal.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
add_subdirectory(drivers/sim)

# A warm call runs through these, and has a microsecond.
set_source_files_properties(Aliasing.cpp Operands.cpp Plan.cpp api/Plans.cpp
  drivers/cuda/CudaDriver.cpp drivers/hip/HipDriver.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# Only tenon_* is exported, so that the LLVM inside can share a process with
# others. The library is never unloaded: a captured graph calls back into it.
target_link_options(tenon PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--exclude-libs,ALL
  LINKER:-Bsymbolic-functions
  LINKER:--icf=all
  LINKER:--no-undefined
  LINKER:-z,nodelete)
target_link_options(tenon PRIVATE LINKER:--wrap=__cxa_atexit) # See Immortal.c.
# The disk cache tells builds apart by their ids.
target_link_options(tenon PRIVATE LINKER:--build-id=sha1)
set_target_properties(tenon PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
