# frozen_string_literal: true

module Heapreel
  # One run of a block for `Heapreel.report`. It is private to heapreel.
  #
  # It loads no library before the block has run, since that would change the program under test.
  class Trial
    # So many blocks must return between two added collections. It rejects judging a handful of repetitions, in
    # which a leak would be too small to be found.
    LEAST_RETURNS = 25
    # Later the step is all returns so far, divided by this. It rejects thousands of collections in a long run.
    STEP_DIVISOR = 8

    def initialize(dir, collect:)
      raise ArgumentError, "the folder's name is empty; name a folder to record into, or none" if dir == ""

      @kept = !dir.nil?
      @folder = File.absolute_path(dir || temporary_name)
      @collect = collect
      @pid = Native.pid
    end

    # Gives the Report.
    def run(**options, &block)
      Dir.mkdir(@folder, 0o700) unless @kept
      Heapreel.record(@folder, diagnose: true, frames: false, **options) do
        @collect ? collecting(&block) : yield
        # The block's value would stay alive, and look like a leak.
        nil
      end
      read
    ensure
      remove(@folder) if !@kept && Native.pid == @pid
    end

    private

    def temporary_name
      parent = [ENV.fetch("TMPDIR", ""), "/tmp"].find { |path| File.directory?(path) && File.writable?(path) }
      raise Error, "there is no folder for temporary files; set TMPDIR, or name a folder to record into" unless parent

      File.join(parent, "heapreel-#{Random.urandom(8).unpack1("H*")}")
    end

    # A verdict needs several collections, and a short block sets off few. Returning blocks are the clock, since
    # nearly every loop has one, and a leak may allocate no object.
    def collecting
      returns = 0
      due = LEAST_RETURNS
      trace = TracePoint.new(:b_return) do
        next if (returns += 1) < due

        due = returns + [LEAST_RETURNS, returns / STEP_DIVISOR].max
        GC.start(full_mark: false)
      end
      trace.enable
      yield
    ensure
      trace&.disable
    end

    def read
      output = Command.run("report", @folder, "--reel=#{Native.pid}", "--json")
      require "json"
      # The command's messages come through the same pipe.
      Report.new(JSON.parse(output[/^\{.*\}$/m], symbolize_names: true, freeze: true), kept: @kept)
    end

    # It runs in an `ensure`, so it raises nothing and loads nothing: `require` fails in a signal's handler.
    def remove(path)
      return File.unlink(path) unless File.lstat(path).directory?

      Dir.children(path).each { |name| remove(File.join(path, name)) }
      Dir.rmdir(path)
    rescue SystemCallError
      nil
    end
  end
end
