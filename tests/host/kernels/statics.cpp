#include <string>

// g++ would keep one of each for the whole process, and never unload the library.
template <class T>
struct Tally {
  static inline T value = 0;
};

inline std::string &log() {
  static std::string text;
  return text;
}

extern "C" void count(long *out) {
  out[0] = ++Tally<long>::value;
  out[1] = (log() += "x").size();
}
