#include "simak/ops.h"

#include <nanobind/ndarray.h>

#include "arguments.h"
#include "module.h"

namespace simak::python {
namespace {

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using HeadsIn = nb::ndarray<const float, nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using Kernels = InProcess<const Ops>;

template <class T>
std::span<T> span_of(const Array<T>& array) {
  return {array.data(), array.size()};
}

HeadArray heads_of(const HeadsIn& x) {
  const auto axis = [&](int index) {
    return static_cast<int>(std::min<std::size_t>(x.shape(index), std::numeric_limits<int>::max()));
  };
  return {{x.data(), x.size()}, axis(0), axis(1), axis(2), axis(3)};
}

}  // namespace

void bind_ops(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Kernels>(module, "Ops")
      .def(
          "__init__",
          [](Kernels* self, nb::handle precision, nb::handle threads) {
            new (self) Kernels(std::make_shared<const Ops>(converted<Precision>(precision, "precision"),
                                                           converted<int>(threads, "threads")));
          },
          any, any)
      .def("attention",
           [](const Kernels& self, const HeadsIn& q, const HeadsIn& k, const HeadsIn& v, const nb::dict& given,
              const Array<float>& y) {
             AttentionOptions options;
             Fields(given, "attention")
                 .read("causal", options.causal)
                 .read("window", options.window)
                 .read("scale", options.scale);
             without_gil(
                 [&, ops = self.get()] { ops->attention(heads_of(q), heads_of(k), heads_of(v), options, span_of(y)); });
           })
      .def(
          "rope",
          [](const Kernels& self, const HeadsIn& x, nb::handle positions, nb::handle theta, const Array<float>& y) {
            without_gil([&, ops = self.get(), at = converted<std::vector<std::int32_t>>(positions, "positions"),
                         base = converted<double>(theta, "theta")] { ops->rope(heads_of(x), at, base, span_of(y)); });
          },
          nb::arg(), any, any, nb::arg())
      .def(
          "rms_norm",
          [](const Kernels& self, const Array<const float>& x, nb::handle width, const Array<const float>& weight,
             nb::handle eps, const Array<float>& y) {
            without_gil([&, ops = self.get(), size = converted<int>(width, "the last axis"),
                         epsilon = converted<float>(eps, "eps")] {
              ops->rms_norm(span_of(x), size, span_of(weight), epsilon, span_of(y));
            });
          },
          nb::arg(), any, nb::arg(), any, nb::arg());
}

}  // namespace simak::python
