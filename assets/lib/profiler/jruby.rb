# frozen_string_literal: true

require "java"
require_relative "jruby/collections"
require_relative "jruby/method_bytes"

module Heapreel
  # The profilers on JRuby, where the JVM's management beans measure.
  module Profiler
    BEANS = Java::JavaLangManagement::ManagementFactory
    THREADS = BEANS.thread_mx_bean

    # A run of `MemoryProfiler`.
    class MemoryRun
      def initialize
        @rss = Rss.new
        @methods = (MethodBytes.new if MethodBytes.possible?)
        @allocated = allocated
      end

      def finish
        fields = { allocated_bytes: @allocated && (allocated - @allocated), by_method: @methods&.finish }
        @rss.finish.merge(fields)
      end

      private

      # Only this sum counts the threads that have ended, and older JVMs lack it.
      def allocated
        bytes = THREADS.getTotalThreadAllocatedBytes if THREADS.respond_to?(:getTotalThreadAllocatedBytes)
        bytes unless bytes&.negative?
      end
    end

    # A run of `AllocationProfiler`. The JVM tells of no single allocation.
    class AllocationRun
      def finish
        {}
      end
    end
  end
end
