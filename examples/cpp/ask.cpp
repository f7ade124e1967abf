#include <simak/engine.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: ask MODEL PROMPT\n";
    return 2;
  }
  try {
    simak::Engine engine(argv[1]);
    simak::Stream stream = engine.generate({.prompt = argv[2], .max_tokens = 64, .temperature = 0.0F});
    while (const auto delta = stream.next()) std::cout << delta->text << std::flush;
    std::cout << '\n';
    std::cerr << stream.get().usage.completion_tokens << " tokens\n";
  } catch (const simak::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
