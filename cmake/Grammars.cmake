# The lexers and parsers, which re2c makes of grammar/NAME.re and Lemon of grammar/NAME.y. Lemon's
# token numbers are in "grammar/NAME.h", and it fails on a conflict.
#
# A checkout makes them in the build tree. A source distribution carries them in generated/, so that
# it needs neither program.

rewright_glob(grammars FOLDERS grammar PATTERNS *.re *.y)

set(carried_parsers "${PROJECT_SOURCE_DIR}/generated")
# Without PKG-INFO this is a checkout, where that folder is left over from making a distribution.
if(EXISTS "${PROJECT_SOURCE_DIR}/PKG-INFO" AND EXISTS "${carried_parsers}")
    set(parsers_are_carried TRUE)
    set(parsers "${carried_parsers}")
else()
    set(parsers_are_carried FALSE)
    set(parsers "${generated}")
endif()

# Sets `result` to the command that translates `grammar` into `folder`.
function(rewright_grammar_command result grammar folder)
    get_filename_component(name "${grammar}" NAME_WE)
    if(grammar MATCHES "\\.re$")
        set(command "${RE2C_PROGRAM}" -W --no-generation-date -o "${folder}/${name}.c" "${grammar}")
    else()
        set(command "${LEMON_PROGRAM}" "-d${folder}" "${grammar}")
    endif()
    set(${result} ${command} PARENT_SCOPE)
endfunction()

# Fills generated/ at once, for a source distribution. The paths are relative, since they end up in
# #line directives.
function(rewright_write_carried_parsers)
    if(parsers_are_carried)
        return()
    endif()
    file(REMOVE_RECURSE "${carried_parsers}")
    file(MAKE_DIRECTORY "${carried_parsers}/grammar")
    foreach(grammar IN LISTS grammars)
        file(RELATIVE_PATH relative "${PROJECT_SOURCE_DIR}" "${grammar}")
        rewright_grammar_command(command "${relative}" generated/grammar)
        execute_process(COMMAND ${command} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                        RESULT_VARIABLE status)
        if(NOT status EQUAL 0)
            message(FATAL_ERROR "Could not translate ${relative}")
        endif()
    endforeach()
endfunction()

# Has the build translate `grammar` to `stem`.c.
function(rewright_add_grammar_rule grammar stem)
    file(MAKE_DIRECTORY "${parsers}/grammar")
    rewright_grammar_command(command "${grammar}" "${parsers}/grammar")
    if(grammar MATCHES "\\.re$")
        add_custom_command(OUTPUT "${stem}.c" DEPENDS "${grammar}" VERBATIM COMMAND ${command})
        return()
    endif()
    # Lemon leaves an unchanged header alone, which would keep it out of date for make.
    add_custom_command(OUTPUT "${stem}.c" "${stem}.h" DEPENDS "${grammar}" VERBATIM
        COMMAND ${command}
        COMMAND "${CMAKE_COMMAND}" -E touch "${stem}.h")
endfunction()

# Sets `result` to the C files of all the grammars. The target rewright_grammars makes them.
function(rewright_parser_sources result)
    set(sources "")
    foreach(grammar IN LISTS grammars)
        get_filename_component(name "${grammar}" NAME_WE)
        set(stem "${parsers}/grammar/${name}")
        if(NOT parsers_are_carried)
            rewright_add_grammar_rule("${grammar}" "${stem}")
        endif()
        if(grammar MATCHES "\\.y$")
            set_source_files_properties("${stem}.c" PROPERTIES COMPILE_OPTIONS
                "-Wno-conversion;-Wno-sign-conversion;-Wno-unused-parameter;-Wno-unused-variable;-Wno-type-limits")
        endif()
        list(APPEND sources "${stem}.c")
    endforeach()
    add_custom_target(rewright_grammars DEPENDS ${sources})
    set(${result} ${sources} PARENT_SCOPE)
endfunction()
