// Which keyword sets which field of simak/request.h. simak/options.py declares the same names.
#pragma once

#include "arguments.h"
#include "process.h"

namespace simak::python {

struct TokenizeRequest {
  std::string text;
};

struct CompareRequest : ScoreRequest {
  std::shared_ptr<Engine> reference;
};

void read_options(Fields& fields, Options& options);
void read_options(Fields& fields, InspectRequest& request);
void read_options(Fields& fields, GenerateRequest& request);
void read_options(Fields& fields, ScoreRequest& request);
void read_options(Fields& fields, CompareRequest& request);
void read_options(Fields& fields, EmbedRequest& request);
void read_options(Fields& fields, RerankRequest& request);
void read_options(Fields& fields, ClassifyRequest& request);
void read_options(Fields& fields, TagRequest& request);
void read_options(Fields& fields, AnswerRequest& request);
void read_options(Fields& fields, FillRequest& request);
void read_options(Fields& fields, AttentionRequest& request);
inline void read_options(Fields& /*fields*/, PredictRequest& /*request*/) {}
inline void read_options(Fields& /*fields*/, TokenizeRequest& /*request*/) {}

void read_input(nb::handle input, GenerateRequest& request);
void read_input(nb::handle input, RerankRequest& request);
void read_input(nb::handle input, AnswerRequest& request);
void read_input(nb::handle input, PredictRequest& request);
void read_input(nb::handle input, AttentionRequest& request, bool reads_numbers);
template <class Request>
void read_input(nb::handle input, Request& request) {
  convert(input, "the input", request.text);
}

template <class Request>
Request with_options(nb::handle options, const char* name) {
  Request request;
  Fields fields(options, name);
  read_options(fields, request);
  fields.finish();
  return request;
}

}  // namespace simak::python
