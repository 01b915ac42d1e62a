add_executable(storages main.c model.c programs.c)
target_link_libraries(storages PRIVATE rewright_core)
set_target_properties(storages PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_test(NAME storages COMMAND storages "${CMAKE_CURRENT_SOURCE_DIR}/rules.rw" 0 3000)
