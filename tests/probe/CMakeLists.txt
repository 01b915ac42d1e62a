# Programs through which the Python tests see inside the engine. They lie beside the tool.
add_custom_target(probes)
foreach(probe op_facts without_refusal)
    add_executable(${probe} ${probe}.c)
    target_link_libraries(${probe} PRIVATE rewright_core)
    set_target_properties(${probe} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
    add_dependencies(probes ${probe})
endforeach()
