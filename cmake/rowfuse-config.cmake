include("${CMAKE_CURRENT_LIST_DIR}/rowfuse-targets.cmake")
