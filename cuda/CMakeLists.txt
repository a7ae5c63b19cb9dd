add_library(gmd_cuda STATIC cuda.c cupti.c launch.c)
target_link_libraries(gmd_cuda PUBLIC gmd_common gmd_cuda_headers Threads::Threads)
