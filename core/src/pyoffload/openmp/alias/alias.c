/* A library with one of LLVM's sonames and nothing in it. It depends on the stand-in, so that code
   from several clang versions shares one runtime. */
const char pyoffload_alias[] = "pyoffload";
