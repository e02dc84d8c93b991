# Builds and runs the consumer by one ROUTE, from a fresh copy of the library.
function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${SCRATCH})
set(rowfuse ${SCRATCH}/rowfuse)
file(COPY ${ROOT}/include DESTINATION ${rowfuse})
if(ROUTE STREQUAL "copy")
  set(rowfuse ${rowfuse}/include)
else()
  file(COPY ${ROOT}/CMakeLists.txt ${ROOT}/cmake DESTINATION ${rowfuse})
endif()

if(ROUTE STREQUAL "FetchContent")
  run(git -C ${rowfuse} init --quiet --initial-branch=main)
  run(git -C ${rowfuse} add .)
  run(git -C ${rowfuse} -c user.name=test -c user.email=test@example.invalid
      -c commit.gpgsign=false commit --quiet -m test)
  set(rowfuse file://${rowfuse})
elseif(ROUTE STREQUAL "find_package")
  run(${CMAKE_COMMAND} -S ${rowfuse} -B ${rowfuse}/build)
  run(${CMAKE_COMMAND} --install ${rowfuse}/build --prefix ${SCRATCH}/installed)
  file(REMOVE_RECURSE ${rowfuse})
  file(RENAME ${SCRATCH}/installed ${rowfuse})
endif()

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${SCRATCH}/build -DROUTE=${ROUTE}
    -DROWFUSE=${rowfuse} -DCMAKE_CUDA_COMPILER=${NVCC})
run(${CMAKE_COMMAND} --build ${SCRATCH}/build)
run(${SCRATCH}/build/consumer)
