# Reads what one rms_norm call on ELEMENT and WEIGHT compiles to, for architecture ARCH.
execute_process(COMMAND ${NVCC} -std=c++17 -I${INCLUDE} -arch=sm_${ARCH} -DELEMENT=${ELEMENT}
                        -DWEIGHT=${WEIGHT}
                        -Werror=all-warnings -ptx ${SOURCE} -o ${SCRATCH}.ptx
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${NVCC} -arch=sm_${ARCH} -Xptxas=-warn-spills,-warn-lmem-usage,-Werror
                        -cubin ${SCRATCH}.ptx -o ${SCRATCH}.cubin
                COMMAND_ERROR_IS_FATAL ANY)

file(READ ${SCRATCH}.ptx ptx)
string(REGEX REPLACE "[][;]" "" ptx "${ptx}")
string(REPLACE ".entry " ";" kernels "${ptx}")
list(POP_FRONT kernels)
list(LENGTH kernels count)
if(count EQUAL 0 OR count GREATER 10)
  message(FATAL_ERROR "One call has ${count} kernels")
endif()

string(REGEX MATCH "[0-9]+" version ${ARCH})
foreach(kernel IN LISTS kernels)
  string(REGEX MATCH "^[^(]*" name "${kernel}")
  if(version LESS 90 AND name MATCHES "ClusterTeam")
    if(NOT kernel MATCHES "trap")
      message(FATAL_ERROR "${name} cannot work here, yet does not trap")
    endif()
    continue()
  endif()
  if(NOT kernel MATCHES "ld\\.global\\.v4" OR NOT kernel MATCHES "st(\\.global)?\\.v4")
    message(FATAL_ERROR "${name} has no 16-byte load or store")
  endif()
  if(kernel MATCHES "ld\\.global\\.nc")
    message(FATAL_ERROR "${name} has a non-coherent load, which may move before the wait")
  endif()
  if(version GREATER_EQUAL 90)
    string(FIND "${kernel}" "griddepcontrol.wait" wait)
    string(SUBSTRING "${kernel}" 0 ${wait} before)
    if(before MATCHES "ld\\.global|st\\.global|st\\.v4|[ \t]ret\n|[ \t]exit\n")
      message(FATAL_ERROR "${name} has '${CMAKE_MATCH_0}' before the wait")
    endif()
  endif()
endforeach()
