# Builds against an installed Rewright: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.18)
project(ToyCompiler LANGUAGES C)

find_package(Rewright 0.1 REQUIRED)

add_executable(toy toy.c)
target_link_libraries(toy PRIVATE Rewright::rewright)
