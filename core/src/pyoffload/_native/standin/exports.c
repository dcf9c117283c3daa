/* Images that call none of libomptarget still name it as a dependency. */
const char pyoffload_standin[] = "pyoffload";
