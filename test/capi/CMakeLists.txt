add_executable(tenon-capi-test Inputs/api.c)
target_link_libraries(tenon-capi-test PRIVATE tenon pthread)
set_target_properties(tenon-capi-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

add_executable(tenon-real-cuda-test Inputs/RealCudaTest.cpp)
tenon_use_harness(tenon-real-cuda-test)

add_executable(tenon-footprint-test Inputs/FootprintTest.cpp
  ${PROJECT_SOURCE_DIR}/runtime/Footprint.cpp)
target_include_directories(tenon-footprint-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(tenon-footprint-test PRIVATE LLVMSupport)

# tenon_add_mock(vendor library soversion source...) builds a mock of a vendor's
# library, which dlopen finds once it is in a process, and a test that links it.
function(tenon_add_mock vendor library soversion)
  add_library(mock-${vendor} SHARED Inputs/Mock.cpp ${ARGN})
  target_include_directories(mock-${vendor} PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  set_target_properties(mock-${vendor} PROPERTIES
    OUTPUT_NAME ${library}
    SOVERSION ${soversion}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock-${vendor})

  add_executable(tenon-${vendor}-driver-test Inputs/DriverTest.cpp)
  target_include_directories(tenon-${vendor}-driver-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  target_link_libraries(tenon-${vendor}-driver-test PRIVATE tenon mock-${vendor} pthread)
endfunction()

tenon_add_mock(cuda cuda 1 Inputs/MockCuda.cpp Inputs/MockCudaDefaults.cpp)
tenon_add_mock(hip amdhip64 6 Inputs/MockHip.cpp Inputs/CodeObject.cpp)
target_link_libraries(mock-hip PRIVATE LLVMObject)
target_link_options(mock-hip PRIVATE LINKER:--exclude-libs,ALL)

set_target_properties(tenon-capi-test PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../lib")
