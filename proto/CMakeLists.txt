set(generated_sources "")
set(schemas array_pool budget torch report wire capture checkpoint)
list(TRANSFORM schemas APPEND ".proto" OUTPUT_VARIABLE schema_files)
foreach(schema IN LISTS schemas)
    add_custom_command(
        OUTPUT ${schema}.pb-c.c ${schema}.pb-c.h
        COMMAND "${PROTOC_C}" "--c_out=${PROJECT_BINARY_DIR}" "-I${PROJECT_SOURCE_DIR}"
                "${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto"
        DEPENDS ${schema_files})
    list(APPEND generated_sources ${schema}.pb-c.c)
endforeach()

add_library(gmd_proto STATIC frame.c ${generated_sources})
target_include_directories(gmd_proto SYSTEM PUBLIC "${PROTOBUF_C_INCLUDE_DIR}")
target_link_libraries(gmd_proto PUBLIC gmd_common "${PROTOBUF_C_ARCHIVE}")
