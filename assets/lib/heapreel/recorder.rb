# frozen_string_literal: true

# A process has one recorder: a gem that is loaded under `heapreel record` uses the injected one.
return if defined?(Heapreel::Recorder)

require_relative "heapreel_recorder"

module Heapreel
  # What heapreel raises when it cannot do what was asked.
  class Error < StandardError; end

  # The Ruby side of the native recorder. It is private to heapreel.
  module Recorder
    # What to do as a camera's reel ends, and how many objects had been allocated when that was last done.
    Ending = Struct.new(:final_gc, :holders, :done_at)

    # Exit handlers that allocate more than this, after ours has run, are the program's real work.
    LATE_WORK = 1000

    @endings = {}
    @newest = Object.new
    @failure = Native.set_up(RUBY_VERSION, File.basename($PROGRAM_NAME.b.sub(/\A-e?\z/, "ruby")),
                             File.join(File.dirname(__dir__), ""), GC.stat.keys, GC.latest_gc_info.keys)

    class << self
      # The camera of `heapreel record`, or nil.
      attr_reader :injected

      # Starts what `heapreel record` asks for in the environment.
      def inject(env)
        return if @injected

        check!
        Native.be_verbose if env["HEAPREEL_VERBOSE"]
        require_relative "probes" if env["HEAPREEL_PROBES"]
        @injected = add(env["HEAPREEL_DIR"], max_size: env["HEAPREEL_MAX_SIZE"].to_i, sites: env["HEAPREEL_SITES"].to_i,
                                             final_gc: env["HEAPREEL_FINAL_GC"], holders: env["HEAPREEL_HOLDERS"])
        Probes.inject(@injected, env) if env["HEAPREEL_PROBES"]
      end

      # Raises unless this process can be recorded.
      def check!
        reason = @failure || Native.obstacle
        raise Error, reason if reason
      end

      # Records into a recording's folder from now on, and gives the camera's id.
      def add(folder, max_size:, sites:, final_gc:, holders:)
        check!
        require_relative "holders" if holders
        camera = Native.add_camera(folder.b, max_size, sites, final_gc || holders)
        raise Error, "the recorder has stopped" unless camera

        @endings[camera] = Ending.new(final_gc, holders)
        camera
      end

      # Finishes a camera's reel, and makes no other.
      def remove(camera)
        done_at = @endings[camera]&.done_at
        close(camera) unless done_at && Native.allocated - done_at < LATE_WORK
      ensure
        @endings.delete(camera)
        Native.remove_camera(camera)
      end

      # Does what must come just before a reel's `finish`, outside any hook.
      def close(camera)
        ending = @endings[camera]
        return unless ending && (ending.final_gc || ending.holders) && Native.reel_id(camera)

        GC.start
        Holders.capture(camera) if ending.holders
      rescue StandardError => e
        $stderr.write("heapreel: the heap could not be examined at the end (#{e.class}); the program runs on\n")
      end

      private

      # This runs after the program's exit handlers, while its other threads still hold their objects.
      def before_exit
        @endings.dup.each do |camera, ending|
          close(camera)
          ending.done_at = Native.allocated
        end
        Native.settle
        # Some Rubies run the newest finalizer first, and others the oldest.
        ObjectSpace.define_finalizer(@newest, method(:at_last))
      rescue StandardError
        # An exception here would change the exit status. The finalizer from load time does the rest.
        nil
      end

      # A finalizer runs later still: after handlers that were registered before ours, as with
      # `ruby -rminitest/autorun`.
      def at_last(_object_id)
        Native.rearm
        @endings.dup.each_key { |camera| remove(camera) }
      ensure
        Native.shut_down
      end

      def guard_against_ractors
        tripwire = Native.ractor_tripwire(Ractor.count > 1) or return
        tripwire.enable(target: Ractor.method(:new))
        Native.hide(tripwire)
      end
    end

    # The native recorder calls this, on a thread of its own, when `heapreel stop` ends a reel.
    def Native.closing(camera) = Recorder.close(camera)

    unless @failure
      guard_against_ractors
      at_exit { before_exit }
      ObjectSpace.define_finalizer(Native, method(:at_last))
    end
  end
end
