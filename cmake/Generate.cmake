# The sources that the build writes, all under generated/ in the build tree.

set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")

# Sets `result` to the files beneath FOLDERS that match one of PATTERNS, and watches for new ones.
function(rewright_glob result)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PATTERNS")
    set(globs "")
    foreach(folder IN LISTS arg_FOLDERS)
        foreach(pattern IN LISTS arg_PATTERNS)
            list(APPEND globs "${PROJECT_SOURCE_DIR}/${folder}/${pattern}")
        endforeach()
    endforeach()
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${globs})
    list(FILTER files EXCLUDE REGEX "/\\.[^/]*$") # editors' lock and backup files
    list(SORT files)
    set(${result} ${files} PARENT_SCOPE)
endfunction()

# Embeds rules/ and the report's page, with a key made of them and of the sources in the other
# arguments' folders, and sets `result` to the C file. Paths are relative, so that the key is the
# same in any checkout.
function(rewright_generate_shipped result)
    rewright_glob(rules FOLDERS rules PATTERNS *.rw)
    rewright_glob(sources FOLDERS ${ARGN} PATTERNS *.c *.h *.re *.y *.py *.html)
    set(manifest "")
    foreach(file IN LISTS rules sources)
        file(RELATIVE_PATH relative "${PROJECT_SOURCE_DIR}" "${file}")
        string(APPEND manifest "${relative}\n")
    endforeach()
    # Written only when it changes, so that the key follows a removed file or a new salt.
    string(SHA256 salt "${PROJECT_VERSION} ${REWRIGHT_KEY_SALT}")
    file(CONFIGURE OUTPUT "${generated}/manifest.txt" CONTENT "@salt@\n@manifest@" @ONLY)
    add_custom_command(OUTPUT "${generated}/shipped.c" VERBATIM
        COMMAND rewright_embed "${generated}/manifest.txt" "${generated}/shipped.c"
        DEPENDS rewright_embed "${generated}/manifest.txt" ${rules} ${sources}
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set(${result} "${generated}/shipped.c" PARENT_SCOPE)
endfunction()
