# Each NAME_test.c defines add_NAME_tests, and is one test of ctest.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(topics "")
foreach(source IN LISTS sources)
    if(source MATCHES "/([A-Za-z0-9_]+)_test\\.c$")
        string(APPEND topics "TOPIC(${CMAKE_MATCH_1})\n")
        add_test(NAME ${CMAKE_MATCH_1} COMMAND unit_tests ${CMAKE_MATCH_1}
                 WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    endif()
endforeach()
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/tests/topics.h" CONTENT "@topics@" @ONLY)

add_executable(unit_tests ${sources} ../fuzz/targets.c)
target_include_directories(unit_tests SYSTEM PRIVATE "${CUNIT_INCLUDE_DIR}")
target_compile_definitions(unit_tests PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
find_package(Threads REQUIRED)
target_link_libraries(unit_tests PRIVATE rewright_core "${CUNIT_LIBRARY}" Threads::Threads)

# tests/cli builds these hosts itself. This target gives clang-tidy their compile commands.
add_library(hosts OBJECT EXCLUDE_FROM_ALL ../cli/cache_host.c ../cli/digest_host.c
            ../cli/stack_host.c
            ../../examples/host/toy.c)
target_link_libraries(hosts PRIVATE rewright_options)
