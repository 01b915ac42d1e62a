# The programs that bench/run.py drives.
add_executable(rewright_harness rewright_harness.c)
target_link_libraries(rewright_harness PRIVATE rewright rewright_options)
add_executable(launch launch.c)
target_link_libraries(launch PRIVATE rewright_options)
add_executable(empty empty.c)

# Debian's MLIRConfig.cmake insists on tools from other packages, so the libraries are found by name.
set(REWRIGHT_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM and MLIR 19 are installed")
find_library(MLIR_LIBRARY MLIR PATHS "${REWRIGHT_LLVM_ROOT}/lib" NO_DEFAULT_PATH)
find_library(LLVM_LIBRARY LLVM PATHS "${REWRIGHT_LLVM_ROOT}/lib" NO_DEFAULT_PATH)
if(NOT MLIR_LIBRARY OR NOT LLVM_LIBRARY)
    message(STATUS "No mlir_harness: it needs the packages libmlir-19-dev and llvm-19-dev")
    return()
endif()

enable_language(CXX)
add_executable(mlir_harness mlir_harness.cpp)
target_compile_features(mlir_harness PRIVATE cxx_std_17)
target_compile_options(mlir_harness PRIVATE -O2 -Wall -Wextra)
target_compile_definitions(mlir_harness PRIVATE NDEBUG)
target_include_directories(mlir_harness SYSTEM PRIVATE "${REWRIGHT_LLVM_ROOT}/include")
target_link_libraries(mlir_harness PRIVATE "${MLIR_LIBRARY}" "${LLVM_LIBRARY}")
set_target_properties(mlir_harness PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
