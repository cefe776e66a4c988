# frozen_string_literal: true

# Under `heapreel record` a process may have two copies of this library. The recorder's own serves.
if defined?(Heapreel::Recorder)
  home = File.expand_path("../../profiler", Heapreel.const_source_location(:Recorder).first)
  require "#{home}/base" if File.readable?("#{home}/base.rb") && !File.identical?(home, __dir__)
end
return if defined?(Heapreel::Profiler)

# The files in this folder keep to Ruby 2.6, the language of JRuby 9.3.
module Heapreel
  # What heapreel raises when it cannot do what was asked.
  class Error < StandardError; end

  # What the three profilers share. Each Ruby has its own `GCRun`, `MemoryRun` and `AllocationRun`:
  # one begins measuring as it is made, and its `finish` gives a Hash of the result's fields.
  module Profiler
    # One cycle of the collector.
    Collection = Struct.new(:start, :stop, :duration, :major, :objects_freed, :objects_left,
                            :bytes_before, :bytes_after, keyword_init: true)

    # What `GC.disable_profiling` gives.
    GCResult = Struct.new(:collections, :missed, :unsupported, keyword_init: true) do
      def to_h(&block)
        super(&nil).merge(collections: collections.map(&:to_h)).to_h(&block)
      end
    end

    # What `MemoryProfiler.disable_profiling` gives.
    MemoryResult = Struct.new(:rss_before, :rss_after, :rss_peak, :allocated_bytes, :by_method, :missed, :unsupported,
                              keyword_init: true)

    # What `AllocationProfiler.disable_profiling` gives.
    AllocationResult = Struct.new(:allocated_objects, :by_method, :internal, :missed, :unsupported,
                                  :estimated, :samples, :samples_by_method, :note, keyword_init: true)

    # Turns one profiler on and off.
    class Switch
      def initialize(name, runs, result)
        @name = name
        @runs = runs
        @result = result
        @lock = Mutex.new
        @run = nil
      end

      def enable
        exclusively do
          next false if @run

          @run = @runs.new
          true
        end
      end

      def disable
        fields = exclusively do
          run = @run or raise Error, "#{@name} is not being profiled; call #{@name}.enable_profiling first"
          @run = nil
          run.finish
        end
        missing = @result.members.select { |field| fields[field].nil? } - [:unsupported]
        @result.new(**fields, unsupported: missing + fields.fetch(:unsupported, []))
      end

      private

      # A signal handler may try a lock, but not wait for one.
      def exclusively
        raise Error, "#{@name}'s profiler was interrupted while it switched; try again" if @lock.owned?

        begin
          Thread.pass until @lock.try_lock
          yield
        ensure
          @lock.unlock if @lock.owned?
        end
      end
    end

    # The resident size over a stretch of time, where the system tells it.
    class Rss
      def initialize
        @before, @high_before = read
      end

      # The system knows only the process's peak so far. If that has not risen, samples have to do.
      def finish(*samples)
        after, high = read
        return {} unless @before && after

        samples << high if high > @high_before
        { rss_before: @before, rss_after: after, rss_peak: [@before, after, *samples].max }
      end

      private

      def read
        status = File.binread("/proc/self/status")
        %w[VmRSS VmHWM].map { |key| status[/^#{key}:\s*(\d+)/, 1].to_i * 1024 }
      rescue SystemCallError
        []
      end
    end

    # Gives a module its `enable_profiling` and `disable_profiling`.
    def self.attach(owner, runs, result)
      return if owner.respond_to?(:enable_profiling)

      switch = Switch.new(owner.name, runs, result)
      owner.define_singleton_method(:enable_profiling) { switch.enable }
      owner.define_singleton_method(:disable_profiling) { switch.disable }
    end

    # A Hash with its largest values first.
    def self.ranked(pairs)
      pairs.sort_by { |name, value| [-(block_given? ? yield(value) : value), name] }.to_h
    end
  end
end

if RUBY_ENGINE == "jruby"
  require_relative "jruby"
elsif RUBY_ENGINE == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [3, 1]) >= 0
  require_relative "cruby"
else
  raise LoadError, "the profilers need JRuby, or CRuby 3.1 or later, and this is #{RUBY_ENGINE} #{RUBY_VERSION}"
end
