# frozen_string_literal: true

module Heapreel
  module Profiler
    # Reads a thread's count of allocated bytes at each call and return, and charges the difference to
    # the method that ran in between.
    class MethodBytes
      # A method as a call event tells it. JRuby's events do not tell its class.
      Site = Struct.new(:name, :path, :line)
      # One thread's running methods, its count after the last event, whether it has raised since, and its sums.
      Tally = Struct.new(:stack, :mark, :raised, :bytes)

      HOME = File.join(File.dirname(__dir__), "").freeze

      # JRuby has events for calls only under `--debug`.
      def self.possible?
        Java::OrgJruby::RubyInstanceConfig.FULL_TRACE_ENABLED && THREADS.thread_allocated_memory_enabled?
      end

      def initialize
        @tallies = Java::JavaUtilConcurrent::ConcurrentHashMap.new
        @event_cost = Float::INFINITY
        @trace = TracePoint.new(:call, :return, :raise) { |event| see(event) }
        @trace.enable
        20.times { idle }
      end

      def finish
        @trace.disable
        bytes = Hash.new(0)
        @tallies.values.flat_map { |tally| tally.bytes.to_a }.each { |site, count| bytes[site] += count }
        bytes.reject! { |site, count| count.zero? || site&.path&.start_with?(HOME) }
        names = names_of(bytes.keys.compact)
        sums = bytes.group_by { |site, _| site ? names.fetch(site, site.name.to_s) : MethodNames::OUTSIDE }
        Profiler.ranked(sums.transform_values { |pairs| pairs.sum(&:last) })
      end

      private

      # Its events show the least that JRuby allocates to report one.
      def idle; end

      def see(event)
        count = THREADS.current_thread_allocated_bytes
        thread = Java::JavaLang::Thread.current_thread
        return if thread.name == Jitter::THREAD_NAME

        tally = (@tallies[thread.id] ||= Tally.new([], nil, false, Hash.new(0)))
        unwind(tally.stack) if tally.raised
        charge(tally, count - tally.mark) if tally.mark
        follow(tally, event)
        tally.mark = THREADS.current_thread_allocated_bytes
      end

      def charge(tally, bytes)
        @event_cost = bytes if bytes < @event_cost
        tally.bytes[tally.stack.last] += bytes - @event_cost
      end

      # JRuby reports no return from a method that an exception ends.
      def unwind(stack)
        running = caller_locations.map(&:base_label)
        stack.pop until stack.empty? || running.include?(stack.last.name.to_s)
      end

      def follow(tally, event)
        stack = tally.stack
        tally.raised = event.event == :raise
        case event.event
        when :call then stack << Site.new(event.method_id, event.path, event.lineno)
        when :return then stack.slice!((stack.rindex { |site| site.name == event.method_id } || stack.size)..-1)
        end
      end

      # Finds each method's class by where the method is defined.
      def names_of(sites)
        MethodNames.definitions(sites.map(&:name).uniq).each_with_object({}) do |found, names|
          names[Site.new(found.name, found.path, found.line)] ||= found.title
        end
      end
    end
  end
end
