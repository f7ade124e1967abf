// The parts of simak._core, which _core.pyi describes. No call into a model waits for longer than kPatience, and no
// thread of the engine's ever calls Python.
#pragma once

#include <nanobind/nanobind.h>

#include "process.h"
#include "simak/engine.h"

namespace simak::python {

using Model = InProcess<Engine>;

Model model_of(Engine engine);

void bind_loading(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_ops(nanobind::module_& module);

}  // namespace simak::python
