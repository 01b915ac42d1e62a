# Finds the tools and libraries that the build needs, and names all that are missing at once.

set(missing_names "")
set(missing_packages "")

# `name` is missing unless all the variables that follow its Debian `package` have been found.
macro(rewright_require name package)
    foreach(found IN ITEMS ${ARGN})
        if(NOT ${found})
            list(APPEND missing_names "${name}")
            list(APPEND missing_packages ${package})
        endif()
        mark_as_advanced(${found})
    endforeach()
endmacro()

if(NOT parsers_are_carried)
    find_program(RE2C_PROGRAM re2c)
    rewright_require(re2c re2c RE2C_PROGRAM)

    find_program(LEMON_PROGRAM lemon)
    rewright_require(Lemon lemon LEMON_PROGRAM)
endif()

find_path(XXHASH_INCLUDE_DIR xxhash.h)
rewright_require(xxHash libxxhash-dev XXHASH_INCLUDE_DIR)

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
rewright_require(Jansson libjansson-dev JANSSON_INCLUDE_DIR JANSSON_LIBRARY)

if(NOT REWRIGHT_SANITIZE)
    find_path(MIMALLOC_INCLUDE_DIR mimalloc.h PATH_SUFFIXES mimalloc)
    find_library(MIMALLOC_LIBRARY mimalloc)
    rewright_require(mimalloc libmimalloc-dev MIMALLOC_INCLUDE_DIR MIMALLOC_LIBRARY)
endif()

if(REWRIGHT_TESTS)
    find_path(CUNIT_INCLUDE_DIR CUnit/Basic.h)
    find_library(CUNIT_LIBRARY cunit)
    rewright_require("CUnit (unless -DREWRIGHT_TESTS=OFF)" libcunit1-dev
                     CUNIT_INCLUDE_DIR CUNIT_LIBRARY)
endif()

if(SKBUILD OR REWRIGHT_PYTHON)
    # Before 3.26 CMake has no component for the stable ABI, whose headers are the ordinary ones.
    find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
    rewright_require("Python 3.10 or later with its headers" python3-dev Python_FOUND)
endif()

if(missing_packages)
    list(REMOVE_DUPLICATES missing_names)
    list(REMOVE_DUPLICATES missing_packages)
    list(JOIN missing_names ", " names)
    list(JOIN missing_packages " " packages)
    message(FATAL_ERROR "Rewright needs these, which were not found: ${names}.\n"
                        "On Debian or Ubuntu:\n"
                        "  sudo apt-get install ${packages}\n"
                        "If they are in another folder, such as a conda environment, set "
                        "CMAKE_PREFIX_PATH to it. See docs/install.md.\n")
endif()
