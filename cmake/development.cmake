# Settings for rowfuse's own tests, examples and benchmarks. None of them reaches its users.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(choose_architecture ON)
endif()
enable_language(CXX CUDA)
if(choose_architecture)
  # "native" is an error on a machine without a GPU.
  set(architecture 90)
  if(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
    set(architecture native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "CUDA architectures" FORCE)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)

add_library(rowfuse_development INTERFACE)
target_link_libraries(rowfuse_development INTERFACE rowfuse::rowfuse)
target_compile_options(rowfuse_development INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-Wall -Wextra>
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<CXX_COMPILER_ID:GNU,Clang>>:-Xcompiler=-Wall,-Wextra>)

include(FetchContent)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
  SYSTEM FIND_PACKAGE_ARGS)
FetchContent_Declare(benchmark
  GIT_REPOSITORY https://github.com/google/benchmark.git GIT_TAG v1.9.1 GIT_SHALLOW ON
  SYSTEM FIND_PACKAGE_ARGS)
set(INSTALL_GTEST OFF)
set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_INSTALL OFF)
