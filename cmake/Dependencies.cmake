# Finds the tools and libraries that the build needs, and names all missing packages at once.

set(missing_packages "")

macro(rewright_require package)
    foreach(found IN ITEMS ${ARGN})
        if(NOT ${found})
            list(APPEND missing_packages ${package})
        endif()
        mark_as_advanced(${found})
    endforeach()
endmacro()

find_program(RE2C_PROGRAM re2c)
rewright_require(re2c RE2C_PROGRAM)

find_program(LEMON_PROGRAM lemon)
rewright_require(lemon LEMON_PROGRAM)

find_path(XXHASH_INCLUDE_DIR xxhash.h)
rewright_require(libxxhash-dev XXHASH_INCLUDE_DIR)

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
rewright_require(libjansson-dev JANSSON_INCLUDE_DIR JANSSON_LIBRARY)

if(NOT REWRIGHT_SANITIZE)
    find_path(MIMALLOC_INCLUDE_DIR mimalloc.h PATH_SUFFIXES mimalloc)
    find_library(MIMALLOC_LIBRARY mimalloc)
    rewright_require(libmimalloc-dev MIMALLOC_INCLUDE_DIR MIMALLOC_LIBRARY)
endif()

if(REWRIGHT_TESTS)
    find_path(CUNIT_INCLUDE_DIR CUnit/Basic.h)
    find_library(CUNIT_LIBRARY cunit)
    rewright_require(libcunit1-dev CUNIT_INCLUDE_DIR CUNIT_LIBRARY)
endif()

if(missing_packages)
    list(REMOVE_DUPLICATES missing_packages)
    list(JOIN missing_packages " " names)
    message(FATAL_ERROR "Rewright needs packages that are not installed. On Debian or Ubuntu:\n"
                        "  sudo apt-get install ${names}\n")
endif()
