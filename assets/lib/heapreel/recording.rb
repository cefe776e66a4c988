# frozen_string_literal: true

module Heapreel
  # One recording that Ruby code has started. It is private to heapreel.
  class Recording
    # Holds at most one running recording, and stops it as the process ends. It has no Mutex, which a
    # signal handler could not lock; threads do not switch between the reads and writes of `@running`.
    class Slot
      def initialize
        @running = nil
        # A finalizer runs after every exit handler, so also after tests that are run by one.
        ObjectSpace.define_finalizer(Native, method(:at_last))
      end

      def taken? = !@running.nil?

      # Keeps and gives the recording that the block starts; nil if one is running.
      def start
        return if @running

        @running = :starting
        begin
          recording = yield
        ensure
          @running = recording
        end
      end

      # Stops the running recording, unless it is not the one given.
      def stop(recording = @running)
        return unless recording.respond_to?(:stop) && recording == @running

        @running = nil
        recording.stop
      end

      private

      def at_last(_object_id)
        stop
      rescue StandardError => e
        $stderr.write("heapreel: #{e.message}\n")
      end
    end

    # The recording's absolute path.
    attr_reader :folder

    # The options are those of `heapreel record`, which checks them.
    def initialize(dir, picker: nil, classes: nil, layout: nil, palette: nil, format: nil, frames: true,
                   force: false, sites: nil, final_gc: false, holders: false, max_size: nil)
      Recorder.check!
      @folder = File.absolute_path(dir)
      if Recorder.injected && File.identical?(@folder, ENV.fetch("HEAPREEL_DIR", ""))
        raise Error, "`heapreel record` is recording into #{@folder}; name another folder"
      end

      @look = Command.flags(picker:, class: classes, layout:, palette:, format:)
      @frames = frames
      flags = Command.flags(output: @folder, force: force ? true : nil, sites:, max_size:)
      max_size = Command.run("record", "--prepare", *flags, *@look, "--", "ruby").to_i
      @pid = Process.pid
      @camera = Recorder.add(@folder, max_size:, sites: sites == true ? 1 : Integer(sites || 0), final_gc:, holders:)
      @reel = Native.reel_id(@camera) or abandon
    end

    # Gives the folder.
    def stop
      paint if finish && @frames
      @folder
    end

    # Ends this process's reel, and tells whether it is the one to paint: a forked child's is not.
    def finish
      @reel = Native.reel_id(@camera) || @reel
      Recorder.remove(@camera)
      Process.pid == @pid
    end

    def paint(*flags) = Command.run("frames", @folder, "--reel=#{@reel}", *@look, *flags)

    private

    def abandon
      Recorder.remove(@camera)
      raise Error, "cannot write to #{@folder}; name a folder that you can write to"
    end
  end
end
