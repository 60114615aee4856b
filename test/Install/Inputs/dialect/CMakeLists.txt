cmake_minimum_required(VERSION 3.25)
project(Simplify LANGUAGES CXX)

find_package(Tenon REQUIRED COMPONENTS mlir)
add_executable(simplify simplify.cpp)
target_link_libraries(simplify PRIVATE Tenon::Transforms)
