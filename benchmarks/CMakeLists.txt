FetchContent_MakeAvailable(benchmark)

add_executable(rowfuse_bench main.cpp case.cpp time_bf16.cu time_f16.cu time_f32.cu time_floor.cu
               time_host_cost.cu)
target_link_libraries(rowfuse_bench PRIVATE rowfuse_development benchmark::benchmark)
set_target_properties(rowfuse_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
