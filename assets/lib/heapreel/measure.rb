# frozen_string_literal: true

module Heapreel
  # In the unrecorded runs of `heapreel tune`, each process writes what its collections cost as it ends.
  # Like a reel, the figures begin where this file is loaded, or at the fork.
  module Measure
    FILE = ENV.fetch("HEAPREEL_MEASURE")

    # Ruby calls `Process._fork` for every fork of the program's.
    module Forks
      def _fork = super.tap { |pid| Measure.begin_here if pid.zero? }
    end

    class << self
      def begin_here = @first = counts

      # This module is a finalizer, which runs later than any exit handler.
      def call(_object_id)
        peak = File.binread("/proc/self/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024
        figures = [*counts.zip(@first).map { |last, first| last - first }, peak, GC.measure_total_time ? 1 : 0]
        File.write(FILE, "#{figures.join(" ")}\n", mode: "a")
      rescue StandardError
        # `heapreel tune` says that the figures are missing.
        nil
      end

      private

      def counts
        cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :nanosecond)
        [GC.stat(:total_allocated_objects), GC.count, GC.total_time, cpu]
      end
    end

    Process.singleton_class.prepend(Forks)
    ObjectSpace.define_finalizer(Forks, self)
    begin_here
  end
end
