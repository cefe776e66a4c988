# frozen_string_literal: true

require_relative "base"

# Profiles resident size, and the bytes that each method allocates. The memory_profiler gem has a
# module of this name too; this one adds two methods to it and no constant.
module MemoryProfiler
  Heapreel::Profiler.attach(self, Heapreel::Profiler::MemoryRun, Heapreel::Profiler::MemoryResult)
end
