# Builds libtegula, the TensorFlow plugin and the Python extension into <build>/python/tegula,
# which is an importable package. The target `c_tests` builds the programs that ctest runs.
cmake_minimum_required(VERSION 3.20)
project(tegula VERSION 0.1.0 LANGUAGES C)

option(TEGULA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TEGULA_VERIFY "Run the IR verifier after every pass" ${TEGULA_SANITIZE})
option(TEGULA_WERROR "Treat compiler warnings as errors" OFF)
option(TEGULA_PYTHON "Build the Python extension" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tegula)

find_package(Threads REQUIRED)
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

include_directories(include src)
add_compile_definitions(_GNU_SOURCE TG_VERIFY_PASSES=$<BOOL:${TEGULA_VERIFY}>)
# Folded constants must round as generated code does, so nothing is contracted into an FMA.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fno-semantic-interposition)
# The time goes in generated code, so releases keep the level at which the library is developed.
add_compile_options($<$<CONFIG:Release>:-O2>)
if(TEGULA_WERROR)
    add_compile_options(-Werror)
endif()
if(TEGULA_SANITIZE)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    # Reports need only lines, and more would add a third to the time of the build.
    add_compile_options(${sanitizers} -O1 -g1 -fno-omit-frame-pointer)
    add_link_options(${sanitizers})
endif()

# Exports only what cmake/<target>.map lists, and binds the library's own calls directly. Threads
# and frameworks keep pointers to its code, so it is never unloaded.
function(tegula_limit_exports target)
    set(map ${PROJECT_SOURCE_DIR}/cmake/${target}.map)
    target_link_options(${target} PRIVATE
        "LINKER:--version-script=${map}" LINKER:-Bsymbolic LINKER:-z,nodelete)
    # With clang, a library's sanitizer calls stay undefined until a program supplies them.
    if(NOT TEGULA_SANITIZE)
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE tensorflow_sources CONFIGURE_DEPENDS src/tensorflow/*.c)
file(GLOB_RECURSE xla_sources CONFIGURE_DEPENDS src/xla/*.c)
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS src/python/*.c)
list(REMOVE_ITEM core_sources ${tensorflow_sources} ${xla_sources} ${python_sources})

add_library(tegula_objects OBJECT ${core_sources})
add_library(tegula SHARED $<TARGET_OBJECTS:tegula_objects>)
target_link_libraries(tegula PRIVATE ${system_libraries})
tegula_limit_exports(tegula)

# The headers that a driver is built against.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/include SYMBOLIC)

set(tensorflow_device_sources ${PROJECT_SOURCE_DIR}/src/tensorflow/device/library.c)
list(REMOVE_ITEM tensorflow_sources ${tensorflow_device_sources})
add_library(tegula_tensorflow_objects OBJECT ${tensorflow_sources})
add_library(tegula_tensorflow SHARED $<TARGET_OBJECTS:tegula_tensorflow_objects>)
target_link_libraries(tegula_tensorflow PRIVATE tegula ${system_libraries})
tegula_limit_exports(tegula_tensorflow)

add_library(tegula_tensorflow_device MODULE ${tensorflow_device_sources})
target_link_libraries(tegula_tensorflow_device PRIVATE tegula_tensorflow)
tegula_limit_exports(tegula_tensorflow_device)

# JAX takes its handlers from Python, so the handler is part of the extension.
add_library(tegula_xla_objects OBJECT ${xla_sources})
set_target_properties(tegula_xla_objects PROPERTIES C_VISIBILITY_PRESET hidden)

if(TEGULA_PYTHON)
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    add_library(tegula_python MODULE ${python_sources} $<TARGET_OBJECTS:tegula_xla_objects>)
    set_target_properties(tegula_python PROPERTIES
        PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden)
    target_compile_definitions(tegula_python PRIVATE
        Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN TG_VERSION="${PROJECT_VERSION}")
    target_link_libraries(tegula_python PRIVATE tegula Python::Module)

    file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
        python/*.py python/*.pyi python/*.typed)
    foreach(path IN LISTS package_files)
        cmake_path(GET path PARENT_PATH folder)
        file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
        file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${PROJECT_BINARY_DIR}/${path} SYMBOLIC)
    endforeach()
endif()

if(SKBUILD)
    install(TARGETS tegula tegula_tensorflow tegula_tensorflow_device tegula_python
        DESTINATION tegula)
    install(DIRECTORY include DESTINATION tegula)
else()
    include(cmake/install.cmake)
    add_executable(conformance EXCLUDE_FROM_ALL tools/conformance.c)
    target_link_libraries(conformance PRIVATE tegula_objects ${system_libraries})
    enable_testing()
    add_subdirectory(tests/c EXCLUDE_FROM_ALL)
endif()
