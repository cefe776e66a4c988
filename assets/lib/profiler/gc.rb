# frozen_string_literal: true

require_relative "base"

Heapreel::Profiler.attach(GC, Heapreel::Profiler::GCRun, Heapreel::Profiler::GCResult)
