# The fuzzers need Clang, and -fsanitize=fuzzer-no-link in CMAKE_C_FLAGS: see `./run fuzz`.
foreach(target rules graph opt)
    add_executable(fuzz_${target} EXCLUDE_FROM_ALL main.c targets.c)
    target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=fuzz_${target})
    target_link_libraries(fuzz_${target} PRIVATE rewright_core)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
