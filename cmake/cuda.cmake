target_sources(simak_backend PRIVATE src/backend/cuda/absent.cpp)
