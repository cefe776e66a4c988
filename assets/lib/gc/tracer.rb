# frozen_string_literal: true

require_relative "tracer/film"
require_relative "tracer/log"
require_relative "tracer/setup"

module GC
  # The interface of the gc_tracer gem's releases 1.0.0 and 1.5.1, on heapreel's recorder.
  module Tracer
    # The last release of that gem whose interface this has.
    VERSION = "1.5.1"

    @log = Log.new(0)
    @slot_log = Log.new(1)
    @film = Heapreel::Recording::Slot.new(:gc_tracer, RuntimeError, "recursive recording is not permitted")
    @keys = nil
    @setup = Setup.new
    @fields = []
    @running = false

    class << self
      # Writes a row of counters at each event, until `stop_logging` or the end of the block.
      def start_logging(name = nil, filename: nil, events: Setup::DEFAULT_EVENTS, tick_type: :time,
                        gc_stat: true, gc_latest_gc_info: true, rusage: false, custom_fields: nil, &block)
        raise "the log is named twice; give either the argument or filename:" if name && filename

        start(Setup.new(filename: name || filename || env_logging_filename, events:, tick_type:, gc_stat:,
                        gc_latest_gc_info:, rusage:, custom_fields:))
        during(block) { stop_logging }
      end

      # Starts a log as the `setup_logging_*` methods have left it, unless one is running.
      def start_logging_
        return self if @running

        values = @fields.each_index.map { |index| custom_field_get(index) } if @fields == @setup.custom_fields
        start(@setup)
        values&.each_with_index { |value, index| custom_field_set(index, value) }
        self
      end

      def stop_logging
        @running = false
        @log.close
      end

      # Names the file for `start_logging_`; nil is standard error.
      def setup_logging_out(filename)
        @setup.filename = filename && File.absolute_path(filename)
        self
      end

      def setup_logging_events(*events)
        @setup.events = events.empty? ? Setup::DEFAULT_EVENTS : events
        self
      end

      %i[tick_type gc_stat gc_latest_gc_info rusage].each do |option|
        define_method("setup_logging_#{option}=") { |value| @setup.public_send("#{option}=", value) }
      end

      # Unless a log is running, the fields are there at once and hold 0.
      def setup_logging_custom_fields=(names)
        @setup.custom_fields = names
        return if @running

        Heapreel::Recorder.check!
        @fields = @setup.custom_fields
        @fields.each_index { |index| custom_field_set(index, 0) }
      end

      # As the gem spells it.
      alias setup_looging_custom_fields= setup_logging_custom_fields=

      def flush_logging = Heapreel::Native.flush_logs

      # The log's default file, or nil for standard error.
      def env_logging_filename
        base = ENV.fetch("GC_TRACER_LOGFILE", nil)
        "#{base}-#{Process.pid}" if base
      end

      # The absolute path that this process is logging to, or nil.
      def logging_filename = @log.path

      # Chooses the columns of the logs that start from now on; nil restores the default.
      def setup_logging(keys)
        @keys = keys && Log.check(Array(keys))
        nil
      end

      # Writes a row of this type now.
      def custom_event_logging(name) = @log.row(name)

      def custom_field_increment(field) = Heapreel::Native.add_to_field(index_of(field), 1)

      def custom_field_decrement(field) = Heapreel::Native.add_to_field(index_of(field), -1)

      def custom_field_get(field) = Heapreel::Native.add_to_field(index_of(field), 0)

      def custom_field_set(field, value)
        number = Integer.try_convert(value) or raise TypeError, "a custom field holds an Integer, not #{value.class}"
        raise RangeError, "a custom field holds 64 bits, and #{number} has more" if number.bit_length > 63

        Heapreel::Native.set_field(index_of(field), number)
      end

      # Writes a log of its own, with a row for each allocation.
      def start_slot_logging(filename = nil, &block)
        @slot_log.open(filename, events: %i[newobj], tick_type: :time, keys: @keys || Log.keys, fields: [])
        during(block) { stop_slot_logging }
      end

      def stop_slot_logging = @slot_log.close

      # Leaves a picture of the heap for each event in `dirname/ppm`.
      def start_objspace_recording(dirname, picker = :age, &block)
        film = Film.new(dirname, picker)
        block ? @film.record(film, &block) : @film.start(film)
      end

      def stop_objspace_recording = @film.stop

      private

      def start(setup)
        @log.open(setup.filename, events: setup.events, tick_type: setup.tick_type, keys: @keys || setup.keys,
                                  fields: setup.custom_fields)
        @setup = setup
        @fields = setup.custom_fields
        @running = true
      end

      # With a block: gives its value, and stops however it ends.
      def during(block)
        block&.call
      ensure
        yield if block
      end

      def index_of(field)
        index = field.is_a?(Integer) ? field : @fields.index(field.to_s.to_sym)
        return index if index&.between?(0, @fields.size - 1)

        raise "unknown custom field: #{field.inspect}; name it in start_logging's custom_fields:"
      end
    end

    private

    # They are module functions: `include GC::Tracer` makes them private methods, which act on the one tracer.
    singleton_methods(false).each do |name|
      define_method(name) { |*arguments, **options, &block| Tracer.public_send(name, *arguments, **options, &block) }
    end

    private_constant :Film, :Log, :Setup
  end
end
