# Spends compile time where a test server spends run time, without editing llama.cpp's own files.
function(turncheck_tune)
  if(TARGET ggml-cpu)
    target_compile_options(ggml-cpu PRIVATE -O2)
  endif()
  if(TARGET mtmd)  # images and audio: linked, never run
    target_compile_options(mtmd PRIVATE -O0)
  endif()
  # Standard headers only: no patch can then invalidate the precompiled header.
  set(headers algorithm array cmath functional map memory set sstream string unordered_map vector)
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  foreach(target llama common llama-common mtmd)
    if(TARGET ${target})
      target_precompile_headers(${target} PRIVATE ${headers})
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL turncheck_tune)
