# frozen_string_literal: true

require_relative "base"

# Counts the objects that each method allocates, by class.
module AllocationProfiler
  Heapreel::Profiler.attach(self, Heapreel::Profiler::AllocationRun, Heapreel::Profiler::AllocationResult)
end
