# frozen_string_literal: true

module Heapreel
  # One collection, as `Heapreel.after_gc` tells of it. The native recorder sets its variables, and
  # objects are made from them only on demand, so that watching adds little to what is watched.
  class Cycle
    private_class_method :new

    # What `GC.count` was during the collection.
    attr_reader :number
    # Why it ran, as `GC.latest_gc_info(:gc_by)` has it.
    attr_reader :reason
    # How many objects it kept, and how many it found dead.
    attr_reader :marked, :freed

    def major? = @major == 1

    def started_at = Time.at(0, @started_ns, :nanosecond)

    def finished_at = Time.at(0, @started_ns + @duration_ns, :nanosecond)

    # Seconds from start to finish. The program runs between the steps of a lazy sweep.
    def duration = @duration_ns / 1e9

    # The seconds of `duration` for which the collector stopped the program.
    def pause = @pause_ns / 1e9

    def marked_by_class = @marked_by_class ||= by_class(@marked_table)

    def freed_by_class = @freed_by_class ||= by_class(@freed_table)

    # The Ruby file that set the collection off, or nil if no Ruby code did.
    def path = @path.empty? ? nil : @path

    def lineno = path && @lineno

    def to_h
      { number:, major: major?, reason:, started_at:, finished_at:, duration:, pause:, marked:, freed:,
        marked_by_class:, freed_by_class:, path:, lineno: }
    end

    def inspect
      place = " at #{path}:#{lineno}" if path
      "#<#{self.class} #{number} #{major? ? "major" : "minor"} by #{reason}#{place}, marked #{marked}, freed #{freed}>"
    end
    alias to_s inspect

    private

    def by_class(table) = Hash.new(0).update(Census.parse(table).to_h).freeze
  end
end
