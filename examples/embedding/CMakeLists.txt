# Two programs that use an installed Tenon; see docs/c-api.md.

cmake_minimum_required(VERSION 3.25)
project(TenonExamples LANGUAGES C CXX)

find_package(Tenon 0.1 REQUIRED)

add_executable(linear linear.c)
target_link_libraries(linear PRIVATE Tenon::tenon)

add_executable(fuser fuser.cpp)
target_compile_features(fuser PRIVATE cxx_std_20)
target_link_libraries(fuser PRIVATE Tenon::tenon)
