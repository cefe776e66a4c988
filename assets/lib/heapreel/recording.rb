# frozen_string_literal: true

module Heapreel
  # One recording that Ruby code asks for. It is private to heapreel.
  #
  # An exception can arrive between any two steps here, from a Timeout or a signal handler. So the native
  # recorder alone knows whether the session is open, and closing it is the first step of each `ensure`.
  class Recording
    # Runs at most one recording at a time, and stops it as the process ends.
    class Slot
      # `refusal` is the class and the message of the exception for a second recording.
      def initialize(name, *refusal)
        @number = Recorder::SLOTS.fetch(name)
        @refusal = refusal
        @recording = nil
        # A finalizer runs after every exit handler, so also after tests that are run by one.
        ObjectSpace.define_finalizer(Native, self)
      end

      def taken? = !Native.slot_taken?(@number).nil?

      # Gives the block's value.
      def record(recording)
        start(recording)
        value = yield
        returned = true
        value
      ensure
        # What is leaving the block, such as its exception or `exit`, must not be replaced by a failure to paint.
        recording.stop(may_raise: returned)
      end

      def start(recording)
        raise(*@refusal) if taken? || !recording.open(@number)

        @recording = recording
        recording = nil
      ensure
        recording&.close
      end

      def stop = @recording&.stop

      # Running a finalizer asks this, so it must stay Ruby's own.
      alias respond_to? respond_to?

      # As a finalizer.
      def call(_object_id)
        stop
      rescue StandardError => e
        Native.say(e.message)
      end
    end

    # The keywords that say how frames look, and their flags.
    LOOK = { picker: "picker", classes: "class", layout: "layout", palette: "palette", format: "format" }.freeze

    # It has no effect until it is opened. The command checks the options then.
    def initialize(dir, frames: true, **options)
      raise ArgumentError, "the folder's name is empty; name a folder to record into" if dir == ""

      @id = Native.new_session_id
      @folder = File.absolute_path(dir)
      @frames = frames
      @options = options.transform_values { |value| word(value) }
      @look = LOOK.filter_map { |key, flag| "--#{flag}=#{@options[key]}" if @options[key] }
      @reel = nil
    end

    # Tells whether the slot was free.
    def open(slot)
      Recorder.check!
      if Recorder.injected && File.identical?(@folder, ENV.fetch("HEAPREEL_DIR", ""))
        raise Error, "`heapreel record` is recording into #{@folder}; name another folder"
      end

      ready = Command.run("prepare", @folder, *@options.map { |pair| pair.compact.join("=") })
      @pid = Native.pid
      is_open = Native.open_session(@id, slot, @folder, ready.chomp)
      Recorder.check!
      return false unless is_open

      @reel = Native.last_reel(@id) or raise Error, "cannot write to #{@folder}; name a folder that you can write to"
    end

    # Ends this process's reel and gives its id; nil if that has been done before.
    def close
      begin
        last = Native.close_session(@id)
      ensure
        first = @reel
        @reel = nil
      end
      first && (last || first)
    end

    # Gives the folder, or nil if it was not running. A forked child leaves the painting to its parent.
    def stop(may_raise: true)
      reel = close or return
      paint(reel) if @frames && Native.pid == @pid
      @folder
    rescue Error => e
      may_raise ? raise : Native.say(e.message)
    end

    private

    # A value as the command reads it, with commas in a list; nil if it is off.
    def word(value)
      words = Array(value || nil).map { |item| item.to_s.encode("UTF-8", invalid: :replace, undef: :replace).scrub }
      words.join(",").tr("\0", "\uFFFD") unless words.empty?
    end

    def paint(reel, *flags) = Command.run("frames", @folder, "--reel=#{reel}", *@look, *flags)
  end
end
