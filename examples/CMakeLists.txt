# Each example is also a test of what it prints.
function(add_example name expected_output)
  add_executable(${name} ${name}.cu)
  target_link_libraries(${name} PRIVATE rowfuse_development)
  add_test(NAME Example.${name} COMMAND ${name})
  set_tests_properties(Example.${name} PROPERTIES SKIP_RETURN_CODE 77
                       PASS_REGULAR_EXPRESSION "${expected_output}")
endfunction()

add_example(1_one_call "code 448 x scale 0.00223214 = 1.0000")
add_example(2_pipeline "= 0.4621")
add_example(3_own_kernel "peak 3, normalized -1.0000")
add_example(4_pieces "is 448. mean 2.5, variance 1.25")
add_example(6_kv_cache "reads 1.50, and the padding token 0.00")
add_example(7_optimizer_step "= 0.900")
add_example(8_softmax "probability 0.2500")
add_example(demo "error  2\\.[0-9]+% .* [0-9][0-9]? of 262144 codes")

# cuBLASLt has had row, group and block scales for Hopper since CUDA 12.9.
find_package(CUDAToolkit REQUIRED)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
  add_example(5_fp8_gemm "All four products agree")
  target_link_libraries(5_fp8_gemm PRIVATE CUDA::cublasLt)
endif()

find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_LIBRARY AND NCCL_INCLUDE_DIR)
  add_example(9_tensor_parallel "value is 1.7308, and unsharded 1.7308")
  target_include_directories(9_tensor_parallel SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(9_tensor_parallel PRIVATE ${NCCL_LIBRARY})
endif()

add_custom_target(run_demo COMMAND demo USES_TERMINAL)
