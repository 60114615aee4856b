add_executable(tenon-cache-test Inputs/CacheTest.cpp)
target_link_libraries(tenon-cache-test PRIVATE tenon pthread)

add_executable(tenon-tune-test Inputs/TuneTest.cpp)
target_link_libraries(tenon-tune-test PRIVATE tenon)

add_executable(tenon-process-test Inputs/ProcessTest.cpp)
target_link_libraries(tenon-process-test PRIVATE tenon pthread)
