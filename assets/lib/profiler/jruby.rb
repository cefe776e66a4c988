# frozen_string_literal: true

require "java"
require_relative "jruby/allocations"
require_relative "jruby/collections"
require_relative "jruby/method_bytes"
require_relative "jruby/method_names"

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
        bytes - Jitter.bytes if bytes && !bytes.negative?
      end
    end
  end
end
