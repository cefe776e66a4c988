# frozen_string_literal: true

module GC
  module Tracer
    # What the next log is to hold. The `setup_logging_*` methods change it, and `start_logging` sets all of it.
    class Setup
      MOST_FIELDS = 128
      DEFAULT_EVENTS = %i[start end_mark end_sweep].freeze

      attr_accessor :filename, :gc_stat, :gc_latest_gc_info, :rusage
      attr_reader :events, :tick_type, :custom_fields

      def initialize(**options)
        defaults = { events: DEFAULT_EVENTS, tick_type: :time, gc_stat: true, gc_latest_gc_info: true,
                     custom_fields: nil }
        defaults.merge(options).each { |name, value| public_send("#{name}=", value) }
      end

      def events=(events)
        @events = Array(events).each { |event| Log.place("event", event, Log::EVENTS) }.dup
      end

      def tick_type=(type)
        @tick_type = Log::TICKS[Log.place("tick type", type, Log::TICKS)]
      end

      def custom_fields=(names)
        fields = Array(names).map { |field| field.to_s.to_sym }
        raise ArgumentError, "a log has at most #{MOST_FIELDS} custom fields" if fields.size > MOST_FIELDS

        @custom_fields = fields
      end

      def keys = Log.keys(gc_stat:, gc_latest_gc_info:, rusage:)
    end
  end
end
