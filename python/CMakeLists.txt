# The extension module rewright._native, on the stable ABI, and what else a wheel holds.

# Before 3.26 CMake has no component for the stable ABI, whose headers are the ordinary ones.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

rewright_glob(native_sources FOLDERS python/native PATTERNS *.c)
add_library(rewright_native MODULE ${native_sources})
target_compile_definitions(rewright_native PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(rewright_native PRIVATE rewright_core Python::Module)
# Only PyInit__native is exported, so that another copy of the engine in the process is not mixed in.
target_link_options(rewright_native PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(rewright_native PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)

if(SKBUILD)
    install(TARGETS rewright_native DESTINATION rewright)
    install(TARGETS rewright_tool DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
