# Installs the library, its header and the tool, with a CMake package and a pkg-config file.
# The installed tree can be moved.

include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Rewright")

install(TARGETS rewright EXPORT Rewright)
install(TARGETS rewright_tool)
install(FILES include/rewright.h TYPE INCLUDE)
install(FILES THIRD-PARTY-NOTICES.txt TYPE DOC)
install(FILES docs/rewright.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES cli/rewright.bash RENAME rewright
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")

install(EXPORT Rewright NAMESPACE Rewright:: FILE RewrightConfig.cmake
        DESTINATION "${package_folder}")
write_basic_package_version_file(RewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/RewrightConfigVersion.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH pkgconfig_to_headers
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/rewright.pc.in rewright.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/rewright.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
