#include "search/reading.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/tasks.h"

namespace simak::tasks {

Pending<Prediction> predict(const Loaded& model, const PredictRequest& request) {
  model.require("predict");
  const Tokens steps = timesteps_of(model, request.series);
  const int length = static_cast<int>(steps.size());
  const auto output = std::make_shared<ReadFeatures>(steps, Readout::task, Positions{length - 1, length});
  const auto job = std::make_shared<Job>();
  job->search = output;
  job->values = request.series.values;
  Jobs jobs;
  jobs.submit(model, job);
  return after(std::move(jobs), [output, length] { return Prediction{std::move(output->result.values), {length}}; });
}

}  // namespace simak::tasks
