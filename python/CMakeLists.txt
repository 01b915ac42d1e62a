# The extension module rewright._native, and what else a wheel holds.

rewright_glob(native_sources FOLDERS python/native PATTERNS *.c)
add_library(rewright_native MODULE ${native_sources})
target_link_libraries(rewright_native PRIVATE rewright_core Python::Module)
# Only PyInit__native is exported, so that another copy of the engine in the process is not mixed in.
target_link_options(rewright_native PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(rewright_native PROPERTIES PREFIX "" OUTPUT_NAME _native)

# A free-threaded Python has no stable ABI, so there the module serves that one version.
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
    set_target_properties(rewright_native PROPERTIES SUFFIX ".${Python_SOABI}.so")
else()
    target_compile_definitions(rewright_native PRIVATE Py_LIMITED_API=0x030A0000)
    set_target_properties(rewright_native PROPERTIES SUFFIX .abi3.so)
endif()

if(SKBUILD)
    install(TARGETS rewright_native DESTINATION rewright)
    install(TARGETS rewright_tool DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
