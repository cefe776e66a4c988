# frozen_string_literal: true

require_relative "../heapreel/recorder"

module Heapreel
  # The profilers on CRuby, where the native recorder measures.
  module Profiler
    # A profile whose hooks were taken away would be short, so it raises.
    def self.stopped(answer)
      Recorder.check!
      answer or raise Error, "the profiler was busy in another Ractor; profile again"
    end

    # A run of `GC`'s profiler.
    class GCRun
      def initialize
        Recorder.check!
        Native.start_collections
      end

      def finish
        missed_cycles, *rows = Profiler.stopped(Native.stop_collections)
        { collections: rows.map { |row| collection(row) }, missed: missed_cycles }
      end

      private

      def collection(row)
        start, stop, duration, major, freed, left, bytes_freed, bytes_left = row
        Collection.new(start: start / 1e9, stop: stop / 1e9, duration: duration / 1e9, major: major == 1,
                       objects_freed: freed, objects_left: left,
                       bytes_before: bytes_freed + bytes_left, bytes_after: bytes_left)
      end
    end

    # A run of `MemoryProfiler`.
    class MemoryRun
      def initialize
        Recorder.check!
        @rss = Rss.new
        Native.start_bytes
      end

      def finish
        missed_objects, sampled_rss, *rows = Profiler.stopped(Native.stop_bytes)
        @rss.finish(sampled_rss)
            .merge(allocated_bytes: rows.sum(&:last), by_method: Profiler.ranked(rows), missed: missed_objects)
      end
    end

    # A run of `AllocationProfiler`.
    class AllocationRun
      def initialize
        Recorder.check!
        Native.start_objects
      end

      def finish
        missed_objects, hidden, *rows = Profiler.stopped(Native.stop_objects)
        methods = rows.group_by(&:shift).transform_values { |classes| Profiler.ranked(classes) }
        { allocated_objects: rows.sum(&:last), by_method: Profiler.ranked(methods) { |classes| classes.values.sum },
          internal: hidden, missed: missed_objects,
          estimated: false, samples: 0, samples_by_method: {}, note: "Every object is counted; nothing is sampled." }
      end
    end
  end
end
