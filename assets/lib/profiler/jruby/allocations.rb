# frozen_string_literal: true

require_relative "jitter"
require_relative "ruby_names"
require_relative "samples"

module Heapreel
  module Profiler
    # A run of `AllocationProfiler`. It estimates from the JVM's flight recorder.
    class AllocationRun
      NEW_BUFFER = "jdk.ObjectAllocationInNewTLAB"
      OUTSIDE_BUFFER = "jdk.ObjectAllocationOutsideTLAB"
      PAUSE = "jdk.GCPhasePause"

      def self.possible?
        Java::JdkJfr::FlightRecorder.available?
      rescue NameError
        false
      end

      def initialize
        return unless AllocationRun.possible?

        @recording = Java::JdkJfr::Recording.new
        [NEW_BUFFER, OUTSIDE_BUFFER].each { |name| @recording.enable(name).with_stack_trace }
        @recording.enable(PAUSE)
        @jitter = Jitter.start
        @recording.start
      end

      def finish
        return { note: "This JVM has no flight recorder; use OpenJDK 11 or later." } unless @recording

        begin
          @jitter&.stop
          @recording.stop
          fields(samples(events))
        ensure
          @recording.close
        end
      end

      private

      def events
        folder = Java::JavaNioFile::Files.create_temp_directory("heapreel")
        file = folder.resolve("allocations.jfr")
        @recording.dump(file)
        all = Java::JdkJfrConsumer::RecordingFile.read_all_events(file).to_a
        all.sort_by { |event| event.getLong("startTime") }
      ensure
        [file, folder].compact.each { |path| Java::JavaNioFile::Files.delete_if_exists(path) }
      end

      # Another recording in this JVM may have turned on other events.
      def samples(events)
        threads = Hash.new { |all, id| all[id] = Samples.new }
        events.each do |event|
          kind = event.event_type.name
          threads.each_value(&:collection) if kind == PAUSE
          thread = event.getThread if [NEW_BUFFER, OUTSIDE_BUFFER].include?(kind)
          next if thread.nil? || thread.java_name == Jitter::THREAD_NAME

          own = threads[thread.java_thread_id]
          kind == NEW_BUFFER ? own.new_buffer(event) : own.outside_buffer(event)
        end
        threads.values.flat_map { |own| own.finish.all }
      end

      def fields(samples)
        classes = Hash.new { |all, name| all[name] = RubyNames.of_class(name) }
        by_class = samples.group_by { |sample| classes[sample.event.getClass("objectClass").name] }
        internal = by_class.delete(nil) || []
        groups = by_method_and_class(by_class)
        objects = table(groups) { |group| group.sum(&:objects).round }
        counts = table(groups) { |group| Samples.worth(group) }
        { allocated_objects: total(objects), by_method: objects, internal: internal.sum(&:objects).round,
          estimated: true, samples: total(counts), samples_by_method: counts, note: caveats }
      end

      def total(table)
        table.values.flat_map(&:values).sum
      end

      def by_method_and_class(by_class)
        rows = by_class.flat_map do |name, samples|
          samples.map { |sample| [RubyNames.place(sample.event.stack_trace), name, sample] }
        end
        titles = RubyNames.of_places(rows.map(&:first).grep(RubyNames::Place).uniq)
        rows.group_by { |place, _| titles.fetch(place, place) }
            .transform_values { |own| own.group_by { |row| row[1] }.transform_values { |same| same.map(&:last) } }
      end

      def table(groups, &count)
        methods = groups.transform_values { |classes| Profiler.ranked(classes.transform_values(&count)) }
        Profiler.ranked(methods) { |classes| classes.values.sum }
      end

      def caveats
        classes = RubyNames.reified? ? "are visible, as JRuby runs with" : "are visible only if JRuby is run with"
        "These are estimates from samples; trust a count that has 100 or more. The program's own classes #{classes} " \
          "-Xreify.classes=true. Methods are named once JRuby has compiled them; -Xjit.threshold=0 does so at once."
      end
    end
  end
end
