# What `cmake --install` gives C users: the libraries, the headers, a pkg-config file and a CMake
# package. The installed tree may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

target_include_directories(tegula INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS tegula EXPORT tegula)
install(TARGETS tegula_tensorflow tegula_tensorflow_device DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/tegula TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
install(EXPORT tegula FILE tegula-config.cmake NAMESPACE tegula:: DESTINATION ${package_folder})
write_basic_package_version_file(tegula-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tegula-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries
    ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tegula.pc.in tegula.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tegula.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
