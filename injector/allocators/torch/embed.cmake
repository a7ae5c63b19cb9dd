# cmake -DOUTPUT=FILE.c -P embed.cmake turns watcher.py into a C array, since libgpumem.so may be
# the only file of ours that a container has.
file(READ "${CMAKE_CURRENT_LIST_DIR}/watcher.py" hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1',\n" bytes "${hex}")
file(WRITE "${OUTPUT}" "#include \"injector/allocators/torch/interpreter.h\"\n"
                       "const char gmd_torch_watcher_source[] = {\n${bytes}0};\n")
