FetchContent_MakeAvailable(GTest)
find_package(CUDAToolkit REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/checks.cpp support/cluster_limit.cpp
            support/late_producer.cu support/memory.cpp support/quantized.cpp)
target_link_options(test_support INTERFACE LINKER:--wrap=cudaOccupancyMaxPotentialClusterSize)
target_link_libraries(test_support PUBLIC rowfuse_development GTest::gtest_main CUDA::toolkit)
# Optimizing the host code would take longer than the tests run.
target_compile_options(test_support INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Og>)
set(CMAKE_CUDA_FLAGS_RELEASE -DNDEBUG)

function(add_test_program name prefix)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  gtest_discover_tests(${name} TEST_PREFIX "${prefix}" NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
endfunction()

# Compiles test files as one. Alone, each would spend five seconds on its headers, and would build
# its own copy of each kernel.
function(join name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0_test.cu\"\n")
  list(JOIN ARGN "" text)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "${text}")
endfunction()

join(row_norms ops/add_norms ops/norm_types ops/norms device/launch device/dependent_launch
     device/green_context)
join(quantizers ops/convert stages/indexed stages/quantize stages/quantizers stages/stochastic
     stages/fused_quantize)
join(model_norms ops/group_norm ops/model_norms stages/activations)
join(training ops/norms_backward ops/group_norm_backward stages/transposed stages/sharded
     device/delayed_scaling)
join(pipelines collective/all_reduce collective/pack_io engine/block_row stages/pipeline)
join(thrust interop/containers numeric/statistics numeric/random numeric/dtype)
join(casts numeric/cast numeric/exact numeric/narrow_cast)
join(arguments core/footprint core/validate core/validate_quantizers core/views device/plan)
join(fast_math_stages ops/norms stages/quantize stages/quantizers)
join(old_ptx device/dependent_launch numeric/narrow_cast)

add_test_program(rowfuse_tests ""
  training.cu quantizers.cu row_norms.cu model_norms.cu pipelines.cu thrust.cu casts.cu arguments.cu
  device/plugins_test.cu headers/using_namespace_test.cu stages/lambda_test.cu)

set_source_files_properties(stages/lambda_test.cu PROPERTIES COMPILE_OPTIONS --extended-lambda)

add_subdirectory(properties)

add_test_program(rowfuse_nvrtc_tests "" nvrtc/nvrtc_test.cu)
target_link_libraries(rowfuse_nvrtc_tests PRIVATE CUDA::nvrtc)
list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
target_compile_definitions(rowfuse_nvrtc_tests PRIVATE
  ROOT_DIRECTORY="${PROJECT_SOURCE_DIR}" TOOLKIT_HEADERS="${toolkit_headers}")

# The flags that users build with: fast math, and PyTorch's macros.
add_test_program(rowfuse_fast_math_tests "FastMath." fast_math_stages.cu casts.cu)
target_compile_options(rowfuse_fast_math_tests PRIVATE --use_fast_math)
target_compile_definitions(rowfuse_fast_math_tests PRIVATE
  __CUDA_NO_HALF_OPERATORS__ __CUDA_NO_HALF_CONVERSIONS__ __CUDA_NO_HALF2_OPERATORS__
  __CUDA_NO_BFLOAT16_CONVERSIONS__)

# PTX for the oldest GPUs runs on every later one, without its features.
add_test_program(rowfuse_old_ptx_tests "OldPtx." old_ptx.cu)
add_library(native_plugin MODULE device/plugin.cu)
add_library(old_plugin MODULE device/plugin.cu)
set_target_properties(rowfuse_old_ptx_tests old_plugin PROPERTIES CUDA_ARCHITECTURES 75-virtual)
target_link_libraries(native_plugin PRIVATE rowfuse_development)
target_link_libraries(old_plugin PRIVATE rowfuse_development)
add_dependencies(rowfuse_tests native_plugin old_plugin)
target_link_libraries(rowfuse_tests PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(device/plugins_test.cu PROPERTIES COMPILE_DEFINITIONS
  "NATIVE_PLUGIN=\"$<TARGET_FILE:native_plugin>\";OLD_PLUGIN=\"$<TARGET_FILE:old_plugin>\"")

# Tests that run the compiler.
function(add_script_test name script)
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} -DNVCC=${CMAKE_CUDA_COMPILER} -DROOT=${PROJECT_SOURCE_DIR}
                   -DINCLUDE=${PROJECT_SOURCE_DIR}/include -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}
                   ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${name} PROPERTIES LABELS compiler)
endfunction()

foreach(file mistakes host_only_functor)
  add_script_test(CompileFail.${file} compile_fail/check.cmake
                  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/${file}.cu)
endforeach()

add_script_test(Layers headers/layers.cmake)
add_subdirectory(docs)

foreach(route add_subdirectory FetchContent find_package copy)
  add_script_test(Consumer.${route} consumer/check.cmake -DROUTE=${route})
endforeach()

set(architectures 75 80 89 90 90 100 100a 120)
set(elements __half __nv_bfloat16 float __nv_bfloat16 __half float __nv_bfloat16 __nv_bfloat16)
set(weights __half __nv_bfloat16 float float __half float __nv_bfloat16 __nv_bfloat16)
foreach(arch element weight IN ZIP_LISTS architectures elements weights)
  add_script_test(Codegen.sm_${arch}.${element} codegen/check.cmake
                  -DARCH=${arch} -DELEMENT=${element} -DWEIGHT=${weight}
                  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/codegen/one_call.cu)
  if(NOT arch EQUAL 90)
    set_property(TEST Codegen.sm_${arch}.${element} APPEND PROPERTY LABELS portability)
  endif()
endforeach()

# Between them, each toolkit meets each standard, and both old and new architectures.
set(ROWFUSE_OLDEST_NVCC ${CMAKE_CUDA_COMPILER} CACHE FILEPATH "The nvcc of CUDA 12.8, to test it too")
set(own_nvcc ${CMAKE_CUDA_COMPILER})
set(oldest_nvcc ${ROWFUSE_OLDEST_NVCC})
set(toolkits      oldest oldest oldest oldest own own own  own)
set(standards     17     20     17     20     20  17  17   20)
set(architectures 75     89     90     120    80  86  100a 120)
foreach(toolkit standard arch IN ZIP_LISTS toolkits standards architectures)
  set(name EveryKernel.${toolkit}.c++${standard}.sm_${arch})
  add_test(NAME ${name}
           COMMAND ${${toolkit}_nvcc} -std=c++${standard} -arch=sm_${arch} -I${PROJECT_SOURCE_DIR}/include
                   -Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror
                   -c ${CMAKE_CURRENT_SOURCE_DIR}/codegen/every_kernel.cu -o ${name}.o)
  set_tests_properties(${name} PROPERTIES LABELS "compiler;portability")
endforeach()

file(GLOB_RECURSE headers RELATIVE ${PROJECT_SOURCE_DIR}/include CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/include/*.cuh)
list(FILTER headers EXCLUDE REGEX pytorch)  # .ci/pytorch compiles those.
foreach(header IN LISTS headers)
  string(MAKE_C_IDENTIFIER ${header} name)
  file(CONFIGURE OUTPUT alone/${name}.cu CONTENT "#include <${header}>\n")
  add_test(NAME Alone.${header}
           COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -I${PROJECT_SOURCE_DIR}/include
                   -Werror=all-warnings -fdevice-syntax-only -ptx alone/${name}.cu -o alone/${name}.ptx)
  set_tests_properties(Alone.${header} PROPERTIES LABELS "compiler;portability")
endforeach()
