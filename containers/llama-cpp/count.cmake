# Makes the changed files count how often each line runs. turncheck writes ../counted.txt: first a pattern for the
# files whose lines are counted, then one line for each source file that holds or includes them.

function(turncheck_directories_under directory result)
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  set(found "${directory}")
  foreach(child ${children})
    turncheck_directories_under("${child}" below)
    list(APPEND found ${below})
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

function(turncheck_count)
  file(REMOVE "${CMAKE_BINARY_DIR}/gcov.txt")
  set(request "${CMAKE_SOURCE_DIR}/../counted.txt")
  if(NOT EXISTS "${request}" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR NOT TARGET llama-server)
    return()
  endif()
  file(STRINGS "${request}" units ENCODING UTF-8)
  list(POP_FRONT units pattern)
  # Only the gcov that came with the compiler reads its files.
  string(REGEX MATCH "^[0-9]+" major "${CMAKE_CXX_COMPILER_VERSION}")
  get_filename_component(beside "${CMAKE_CXX_COMPILER}" DIRECTORY)
  find_program(gcov NAMES gcov-${major} gcov HINTS "${beside}" NO_CACHE)
  if(NOT pattern OR NOT gcov)
    return()
  endif()
  file(WRITE "${CMAKE_BINARY_DIR}/gcov.txt" "${gcov}")

  turncheck_directories_under("${CMAKE_SOURCE_DIR}" directories)
  foreach(unit ${units})
    # Threads that share a counter can make gcov credit a line that never ran. The model's own code runs on one
    # thread, and its loops are too hot for atomic counters.
    set(update prefer-atomic)
    if(unit MATCHES "^(src|ggml)/")
      set(update single)
    endif()
    set(source SOURCE "${CMAKE_SOURCE_DIR}/${unit}" DIRECTORY ${directories})
    set_property(${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    set_property(${source} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    # A function that is inlined before it gets its counters would have none of its own.
    set_property(${source} APPEND PROPERTY COMPILE_OPTIONS
      --coverage -fno-early-inlining -fprofile-update=${update} "-fprofile-filter-files=${pattern}")
  endforeach()
  target_sources(llama-server PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/quiet_counters.c")
  target_link_options(llama-server PRIVATE --coverage)
endfunction()

cmake_language(DEFER CALL turncheck_count)
