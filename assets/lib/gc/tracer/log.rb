# frozen_string_literal: true

module GC
  module Tracer
    # One of the native recorder's logs. It knows events, ticks and columns by their places in these lists.
    class Log
      EVENTS = %i[start end_mark end_sweep enter exit newobj freeobj].freeze
      TICKS = %i[none time nano_time hw_counter user_time system_time].freeze
      STAT = GC.stat.keys.freeze
      INFO = GC.latest_gc_info.keys.freeze
      RUSAGE = %i[ru_utime ru_stime ru_maxrss ru_ixrss ru_idrss ru_isrss ru_minflt ru_majflt ru_nswap
                  ru_inblock ru_oublock ru_msgsnd ru_msgrcv ru_nsignals ru_nvcsw ru_nivcsw].freeze
      KEYS = (STAT + INFO + RUSAGE).freeze

      class << self
        def keys(gc_stat: true, gc_latest_gc_info: true, rusage: false)
          [*(STAT if gc_stat), *(INFO if gc_latest_gc_info), *(RUSAGE if rusage)]
        end

        # The keys as Symbols, if this Ruby has them all.
        def check(keys) = keys.map { |key| KEYS[place("key", key, KEYS)] }

        def place(what, name, known)
          known.index(name.to_s.to_sym) or
            raise ArgumentError, "unknown #{what}: #{name.inspect}; choose from #{known.join(", ")}"
        end
      end

      def initialize(index)
        @index = index
      end

      # A log that is running ends, unless this one cannot begin. Its custom fields start at 0.
      def open(filename, events:, tick_type:, keys:, fields:)
        Heapreel::Recorder.check!
        events = Array(events).map { |event| Log.place("event", event, EVENTS) }
        tick = Log.place("tick type", tick_type, TICKS)
        columns = keys.map { |key| KEYS.index(key) } + fields.each_index.map { |index| KEYS.size + index }
        header = [:type, :tick, *keys, *fields].map { |name| cell(name) << "\t" }.join << "\n"
        path = filename && File.absolute_path(filename).b
        failure = Heapreel::Native.open_log(@index, path, header, [tick, events, columns])
        raise "cannot open #{filename}: #{failure}; name a file that you can write to" if failure
      end

      def close = Heapreel::Native.close_log(@index)

      def path = Heapreel::Native.log_path(@index)

      def row(type) = Heapreel::Native.log_row(@index, cell(type))

      private

      # A tab or line break would shift the table.
      def cell(name) = name.to_s.b.tr("\t\r\n", " ")
    end
  end
end
