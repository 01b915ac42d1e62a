# How C is compiled. `rewright_options` is for all of the project's code; `rewright_internal` adds
# what the engine's own sources need.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries that the loader would not find
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(rewright_options INTERFACE)
target_compile_definitions(rewright_options INTERFACE _POSIX_C_SOURCE=200809L _XOPEN_SOURCE=700)
target_compile_options(rewright_options INTERFACE
    -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${REWRIGHT_WERROR}>:-Werror>)
target_include_directories(rewright_options INTERFACE
    "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")

add_library(rewright_internal INTERFACE)
target_link_libraries(rewright_internal INTERFACE rewright_options m)
target_compile_definitions(rewright_internal INTERFACE RW_VERSION="${PROJECT_VERSION}")
target_include_directories(rewright_internal SYSTEM INTERFACE
    "${generated}" "${parsers}" "${XXHASH_INCLUDE_DIR}")

if(REWRIGHT_SANITIZE)
    add_compile_options(-fsanitize=${REWRIGHT_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -g)
    add_link_options(-fsanitize=${REWRIGHT_SANITIZE})
    target_compile_definitions(rewright_internal INTERFACE RW_SYSTEM_MALLOC)
else()
    target_include_directories(rewright_internal SYSTEM INTERFACE "${MIMALLOC_INCLUDE_DIR}")
    target_link_libraries(rewright_internal INTERFACE "${MIMALLOC_LIBRARY}")
endif()

if(REWRIGHT_LTO AND NOT REWRIGHT_SANITIZE)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE LANGUAGES C)
endif()
