# Each *_test.c is a program: tile/parse_test.c is the target and the test `tile_parse_test`.
# They link archives, so each takes only the parts that it uses.
include_directories(.)

add_library(tegula_archive STATIC $<TARGET_OBJECTS:tegula_objects>
    $<TARGET_OBJECTS:tegula_tensorflow_objects> $<TARGET_OBJECTS:tegula_xla_objects>)
target_link_libraries(tegula_archive PUBLIC ${system_libraries})

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c fuzz/*.c)
list(FILTER support_sources EXCLUDE REGEX "/fuzz/(fuzzer|.*_test)\\.c$")
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC tegula_archive)
target_compile_definitions(test_support PUBLIC
    TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}" TEST_BUILD_DIR="${CMAKE_CURRENT_BINARY_DIR}")

set(stand_in_sources ${PROJECT_SOURCE_DIR}/tests/stand_in)
file(GLOB stand_in_files CONFIGURE_DEPENDS ${stand_in_sources}/*.[ch] ${stand_in_sources}/build)
add_custom_command(OUTPUT stand_in/old_musa/bin/mcc DEPENDS ${stand_in_files}
    COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} ${stand_in_sources}/build stand_in)
add_custom_target(stand_in_sdks DEPENDS stand_in/old_musa/bin/mcc)
add_dependencies(test_support stand_in_sdks)

add_custom_target(c_tests)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source IN LISTS test_sources)
    string(REGEX REPLACE "\\.c$" "" name ${source})
    string(REPLACE "/" "_" name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    add_dependencies(c_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 1800)
endforeach()

set_tests_properties(device_nvrtc_test graph_groups_test graph_layout_test graph_movement_test
    graph_reduction_test graph_training_test tile_elementwise_test tile_groups_test
    PROPERTIES ENVIRONMENT TEGULA_TEST_HALF=1)

# What `make test-threads` runs under TSan: a program, or the one of its tests that is named.
add_custom_target(threaded_tests)
function(tegula_test_threads program)
    add_dependencies(threaded_tests ${program})
    add_test(NAME threads_${program} COMMAND ${program} ${ARGN} CONFIGURATIONS threads)
endfunction()
tegula_test_threads(base_lock_test)
tegula_test_threads(device_pool_test)
tegula_test_threads(device_stream_test the_host_keeps_the_contract)
tegula_test_threads(graph_executable_test)
tegula_test_threads(graph_weights_test threads_call_while_weights_change_and_executables_die)
tegula_test_threads(ops_public_test threads_may_make_the_first_call_at_once)
tegula_test_threads(runtime_devices_test threads_that_race_get_one_list)
tegula_test_threads(runtime_runtime_test)
tegula_test_threads(trace_events_test)
tegula_test_threads(xla_handler_test)

set(wrapped malloc calloc aligned_alloc strdup asprintf free mmap munmap)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
foreach(name IN ITEMS memory_flat_test memory_refusal_test)
    target_sources(${name} PRIVATE memory/heap.c memory/layer.c)
    target_link_options(${name} PRIVATE ${wrapped})
endforeach()

# Only clang links it, in the build that `make fuzz` sets up.
add_executable(fuzzer fuzz/fuzzer.c)
target_link_libraries(fuzzer PRIVATE test_support)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

add_library(mock_driver MODULE runtime/mock_driver.c)
target_include_directories(mock_driver PRIVATE ${PROJECT_SOURCE_DIR}/examples)
set_target_properties(mock_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mock_driver PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(runtime_devices_test mock_driver)

add_library(example_driver MODULE ${PROJECT_SOURCE_DIR}/examples/driver/example.c)
set_target_properties(example_driver PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/example)
target_link_libraries(example_driver PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tile_groups_test example_driver)

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
    target_include_directories(device_cuda_abi_test SYSTEM PRIVATE ${CUDA_HEADERS})
    target_include_directories(bench_peers_abi_test SYSTEM PRIVATE ${CUDA_HEADERS})
endif()

set(gpu_bench ${PROJECT_SOURCE_DIR}/bench/gpu)
file(GLOB gpu_bench_sources CONFIGURE_DEPENDS ${gpu_bench}/*.c)
target_sources(device_nvrtc_test PRIVATE ${gpu_bench}/operations.c ${gpu_bench}/problem.c)
add_executable(gpu_bench ${gpu_bench_sources})
target_compile_definitions(gpu_bench PRIVATE BENCH_SOURCE_DIR="${gpu_bench}")
target_link_libraries(gpu_bench PRIVATE tegula_archive)
add_dependencies(bench_program_test gpu_bench)

add_executable(optimizer_bench ${PROJECT_SOURCE_DIR}/bench/optimizer/main.c)
target_link_libraries(optimizer_bench PRIVATE tegula_archive)
add_dependencies(c_tests optimizer_bench)

# The target `ops_page` writes the tables of docs/ops.md.
set(ops_page ${PROJECT_SOURCE_DIR}/docs/ops.md)
add_executable(op_table ${PROJECT_SOURCE_DIR}/tools/op_table.c)
target_link_libraries(op_table PRIVATE tegula_archive)
add_dependencies(c_tests op_table)
add_custom_target(ops_page COMMAND op_table ${ops_page})
add_test(NAME ops_page_is_current COMMAND op_table ${ops_page} --check)
