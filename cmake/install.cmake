# A relocatable package for find_package(rowfuse).
include(CMakePackageConfigHelpers)

set(package_dir share/cmake/rowfuse)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/rowfuse-config-version.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY include/rowfuse DESTINATION include)
install(TARGETS rowfuse EXPORT rowfuse-targets)
install(EXPORT rowfuse-targets NAMESPACE rowfuse:: DESTINATION ${package_dir})
install(FILES cmake/rowfuse-config.cmake ${PROJECT_BINARY_DIR}/rowfuse-config-version.cmake
        DESTINATION ${package_dir})
