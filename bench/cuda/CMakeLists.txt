add_library(cuda_driver OBJECT driver.cpp)
target_link_libraries(cuda_driver PUBLIC simak_tasks)
target_compile_options(cuda_driver PRIVATE -O1)

foreach(folder IN ITEMS cuda cuda-model)
  simak_cuda_program(${folder} driver)
  target_link_libraries(driver_${folder} PRIVATE cuda_driver)
endforeach()
set_target_properties(driver_cuda-model PROPERTIES EXCLUDE_FROM_ALL ON)
