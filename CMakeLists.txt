cmake_minimum_required(VERSION 3.18)
project(Rewright VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A pattern-matching rewrite engine for compiler graphs")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(CMakeDependentOption)
cmake_dependent_option(REWRIGHT_TESTS "Build the unit tests" ON "NOT SKBUILD" OFF)
option(REWRIGHT_PYTHON "Build the Python extension" OFF)
option(REWRIGHT_BENCH "Build the benchmarks" OFF)
option(REWRIGHT_WERROR "Treat warnings as errors" OFF)
option(REWRIGHT_LTO "Use link-time optimization in a Release build" ON)
set(REWRIGHT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
set(REWRIGHT_KEY_SALT "" CACHE STRING "Text that is mixed into the engine key")

include(GNUInstallDirs)
include(cmake/Generate.cmake)
include(cmake/Grammars.cmake)
include(cmake/Dependencies.cmake)
if(SKBUILD_STATE STREQUAL "sdist")
    rewright_write_carried_parsers()
    return()
endif()
include(cmake/Options.cmake)

set(engine_folders base grammar graph ops eval elements dsl matcher rewrite passes check api)
rewright_glob(engine_sources FOLDERS ${engine_folders} PATTERNS *.c)
rewright_parser_sources(parser_sources)
list(APPEND engine_sources ${parser_sources})

# The part that reads rule files comes first, since the program that embeds rules/ needs it.
rewright_glob(syntax_sources FOLDERS base PATTERNS *.c)
foreach(source IN LISTS engine_sources)
    if(source MATCHES "/grammar/(rule[^/]*|syntax)\\.c$")
        list(APPEND syntax_sources "${source}")
    endif()
endforeach()
list(REMOVE_ITEM engine_sources ${syntax_sources})
add_library(rewright_syntax OBJECT ${syntax_sources})
target_link_libraries(rewright_syntax PRIVATE rewright_internal)
add_dependencies(rewright_syntax rewright_grammars)

add_executable(rewright_embed tools/embed.c $<TARGET_OBJECTS:rewright_syntax>)
target_link_libraries(rewright_embed PRIVATE rewright_internal)
rewright_generate_shipped(shipped_source ${engine_folders} include python)

add_library(rewright_engine OBJECT ${engine_sources} ${shipped_source})
target_link_libraries(rewright_engine PRIVATE rewright_internal)
add_dependencies(rewright_engine rewright_grammars)
set(engine_objects $<TARGET_OBJECTS:rewright_syntax> $<TARGET_OBJECTS:rewright_engine>)

# The engine with its internal headers, for tests and benchmarks.
add_library(rewright_core STATIC EXCLUDE_FROM_ALL ${engine_objects})
target_link_libraries(rewright_core PUBLIC rewright_internal)

# mimalloc stays private: on a host's link line it would replace the host's malloc.
add_library(rewright SHARED ${engine_objects})
add_library(Rewright::rewright ALIAS rewright)
target_link_libraries(rewright PRIVATE rewright_internal)
target_include_directories(rewright INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(rewright PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-Bsymbolic-functions")
# mimalloc 2.0 leaves a destructor with each thread, so dlclose must not unload it.
target_link_options(rewright PRIVATE "LINKER:-z,nodelete")
if(NOT REWRIGHT_SANITIZE) # Clang leaves a sanitizer's runtime to the program
    target_link_options(rewright PRIVATE "LINKER:--no-undefined")
endif()
set_target_properties(rewright PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")

# What only the tool links: the formatter, the answers for editors, and the JSON library. The first
# two work on the engine's own trees, so the tool has the engine linked in, and the library exports
# nothing for them.
rewright_glob(editor_sources FOLDERS format editor PATTERNS *.c)
add_library(rewright_editor STATIC EXCLUDE_FROM_ALL ${editor_sources})
target_link_libraries(rewright_editor PUBLIC rewright_core "${JANSSON_LIBRARY}")
target_include_directories(rewright_editor SYSTEM INTERFACE "${JANSSON_INCLUDE_DIR}")
add_dependencies(rewright_editor rewright_grammars)

rewright_glob(tool_sources FOLDERS cli PATTERNS *.c)
add_executable(rewright_tool ${tool_sources})
target_link_libraries(rewright_tool PRIVATE rewright_editor)
set_target_properties(rewright_tool PROPERTIES OUTPUT_NAME rewright)

if(NOT SKBUILD)
    add_dependencies(rewright_tool rewright) # tests build hosts against the library beside the tool
    include(cmake/Install.cmake)
endif()
if(REWRIGHT_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/probe)
    add_subdirectory(tests/storages)
    add_subdirectory(tests/fuzz)
endif()
if(SKBUILD OR REWRIGHT_PYTHON)
    add_subdirectory(python)
endif()
if(REWRIGHT_BENCH)
    add_subdirectory(bench)
endif()
