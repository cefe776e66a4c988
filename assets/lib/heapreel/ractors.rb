# frozen_string_literal: true

module Heapreel
  # Tells the native recorder just before a Ractor starts on Ruby 3, where hooks can crash one. It is private
  # to heapreel.
  module Ractors
    # `Ractor.new` calls `caller_locations` on its class, so that is where a start is noticed. A wrapper around
    # `new` would show in backtraces and warnings, and a TracePoint does not fire inside another's block.
    module Watch
      private

      def caller_locations(start = 1, *length)
        Ractors.starting if super(1, 1).first&.path == "<internal:ractor>"
        start.is_a?(Range) ? super(1)[start] : super(start + 1, *length)
      end
    end

    class << self
      def watch
        return unless Native.watch_ractors?

        Ractor.extend(Watch)
        starting if Ractor.count > 1
      end

      def starting
        clear_event_flags if Native.ractor_starts
      end

      private

      # While a TracePoint's block runs, the VM goes on acting on hooks that have been removed. On the Rubies
      # where that crashes a new Ractor, disabling a TracePoint that aims at a `define_method` method clears all
      # event flags. The VM sets those of the remaining hooks again as the block ends.
      def clear_event_flags
        target = Object.new.tap { |object| object.define_singleton_method(:aimed_at) { nil } }.method(:aimed_at)
        TracePoint.new(:call) { nil }.tap { |trace| trace.enable(target:) }.disable
      end
    end
  end
end
