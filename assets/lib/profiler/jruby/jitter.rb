# frozen_string_literal: true

module Heapreel
  module Profiler
    # Gives other threads' allocation buffers random sizes, which `Samples` needs. G1 cuts the buffers from one region
    # after another, so an array of random size in each region leaves a random size for its last buffer.
    class Jitter
      THREAD_NAME = "heapreel jitter"
      JVM = Java::JavaLang::Runtime.runtime
      INTERVAL_NS = 500_000

      class << self
        # What all instances have allocated, which is not the program's.
        attr_accessor :bytes
      end
      self.bytes = 0

      # Nil with another collector, which has no such regions.
      def self.start
        options = BEANS.getPlatformMXBean(Java::ComSunManagement::HotSpotDiagnosticMXBean.java_class)
        new(options.getVMOption("G1HeapRegionSize").value.to_i) if options.getVMOption("UseG1GC").value == "true"
      end

      def initialize(region)
        # Smaller arrays would go into this thread's own buffer for too long.
        @sizes = (region / 32)..(region / 16)
        @running = true
        ready = Java::JavaUtilConcurrent::CountDownLatch.new(1)
        @thread = Java::JavaLang::Thread.new(nil, -> { run(ready) }, THREAD_NAME)
        @thread.daemon = true
        @thread.start
        ready.await
      end

      def stop
        @running = false
        @thread.join
      end

      private

      def run(ready)
        begin
          # A program that joins every thread in `Thread.list` would wait for this one for ever.
          Java::OrgJruby::Ruby.global_runtime.thread_service.ruby_thread_map.remove(@thread)
        ensure
          ready.count_down
        end
        follow_regions
      rescue Java::JavaLang::OutOfMemoryError
        nil
      end

      # The free memory changes only when a region is taken, or by a collection.
      def follow_regions
        random = Random.new
        free = nil
        counted = THREADS.current_thread_allocated_bytes
        while @running
          Java::JavaUtilConcurrentLocks::LockSupport.park_nanos(INTERVAL_NS)
          if JVM.free_memory != free
            @array = Java::JavaNio::ByteBuffer.allocate(random.rand(@sizes))
            free = JVM.free_memory
          end
          Jitter.bytes += (total = THREADS.current_thread_allocated_bytes) - counted
          counted = total
        end
      end
    end
  end
end
