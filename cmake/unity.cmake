# Compiles each folder of a target as one file, which takes a third of the time: most of it goes into standard headers.
# So the private names in a folder must differ. A file with compiler options of its own stays apart.
function(simak_unity target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    # The interpreter's files each have their own meaning for names such as Kind and length.
    if(NOT group STREQUAL jinja)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
