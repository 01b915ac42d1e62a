# Programs through which the Python tests see inside the engine. They lie beside the tool.
add_executable(op_facts op_facts.c)
target_link_libraries(op_facts PRIVATE rewright_core)
set_target_properties(op_facts PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
