# frozen_string_literal: true

module Heapreel
  module Profiler
    # Chooses the flight recorder's events that are fair samples of one thread's allocations, and weighs them.
    #
    # The JVM reports the object that no longer fits into the thread's buffer. With buffers of one size, a loop meets
    # their ends at the same few of its objects again and again. So only the end of a buffer of a new size is a
    # sample, and it stands for all bytes since the sample before.
    class Samples
      # A size is new if none of so many buffers before had it.
      RECENT_BUFFERS = 8
      # A buffer has the size that the JVM wants plus that of its first object, which is not random.
      SAME_SIZE = 128

      # An event, and the bytes that it stands for.
      Sample = Struct.new(:event, :bytes) do
        def objects
          bytes.fdiv(event.getLong("allocationSize"))
        end
      end

      # How many samples of equal weight would give as good an estimate as these.
      def self.worth(samples)
        weights = samples.map(&:objects)
        (weights.sum**2 / weights.sum { |weight| weight**2 }).round
      end

      attr_reader :all

      def initialize
        @all = []
        @sizes = []
        @buffer = @last = nil
        @uncounted = 0
        @filled = false
      end

      # The object is the first of a new buffer.
      def new_buffer(event)
        end_buffer(event) if @buffer
        @buffer = event.getLong("tlabSize")
      end

      # The object did not fit, and the buffer had too much room left to be given up.
      def outside_buffer(event)
        size = event.getLong("allocationSize")
        # Only the first such object met the buffer's end; one of half its size or more may come at any time.
        @buffer && size < @buffer / 2 ? end_buffer(event) : @all << Sample.new(event, size)
      end

      # A collection takes the buffer away, however full. That of a thread which fills its buffers is half full
      # on average, and that of another is nearly empty.
      def collection
        @uncounted += @buffer / 2 if @buffer && @filled
        @buffer = nil
        @filled = false
      end

      def finish
        @last.bytes += @uncounted if @last
        self
      end

      private

      def end_buffer(event)
        @uncounted += @buffer
        if @sizes.none? { |size| (size - @buffer).abs <= SAME_SIZE }
          @all << (@last = Sample.new(event, @uncounted))
          @uncounted = 0
        end
        @sizes = @sizes.last(RECENT_BUFFERS - 1) << @buffer
        @buffer = nil
        @filled = true
      end
    end
  end
end
