cmake_minimum_required(VERSION 3.25)
# No language is needed to use or install the headers.
project(rowfuse VERSION 0.1.0 LANGUAGES NONE
        DESCRIPTION "Fused normalization and quantization kernels for CUDA")

add_library(rowfuse INTERFACE)
add_library(rowfuse::rowfuse ALIAS rowfuse)
target_include_directories(rowfuse INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)
target_compile_features(rowfuse INTERFACE cuda_std_17)

option(ROWFUSE_INSTALL "Install the headers and the CMake package" ${PROJECT_IS_TOP_LEVEL})
option(ROWFUSE_BUILD_TESTS "Build the tests" OFF)
option(ROWFUSE_BUILD_EXAMPLES "Build the examples" OFF)
option(ROWFUSE_BUILD_BENCHMARKS "Build rowfuse_bench" OFF)

if(ROWFUSE_INSTALL)
  include(cmake/install.cmake)
endif()
if(ROWFUSE_BUILD_TESTS OR ROWFUSE_BUILD_EXAMPLES OR ROWFUSE_BUILD_BENCHMARKS)
  include(cmake/development.cmake)
endif()
if(ROWFUSE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ROWFUSE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ROWFUSE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
