# frozen_string_literal: true

require_relative "census"
require_relative "command"
require_relative "cycle"
require_relative "recording"
require_relative "report"
require_relative "subscription"
require_relative "trial"

# Records the heap from Ruby code, and acts after each collection.
module Heapreel
  VERSION = Native.version.freeze

  # The folder of the Ruby files that belong to this process's recorder.
  LIBRARY = File.dirname(__dir__).freeze

  @slot = Recording::Slot.new(:library, Error, "a recording is already running; end it with Heapreel.stop first")

  class << self
    # Records the block into the folder `dir`, and gives the block's value.
    def record(dir, **options, &block)
      raise ArgumentError, "Heapreel.record needs a block; or use Heapreel.start and .stop" unless block

      @slot.record(Recording.new(dir, **options), &block)
    end

    # Records the block with all that a verdict can use, and gives its Report. The recording is kept only in `dir`.
    def report(dir = nil, collect: true, **options, &block)
      raise ArgumentError, "Heapreel.report needs a block" unless block

      Trial.new(dir, collect:).run(**options, &block)
    end

    # Records into the folder `dir` until `stop`, or until the process ends.
    def start(dir, **options) = @slot.start(Recording.new(dir, **options))

    # Ends the recording and paints its frames. Gives its folder, or nil if none was running.
    def stop = @slot.stop

    # Whether `start` or `record` is recording.
    def recording? = @slot.taken?

    # Names this moment in every reel that is being recorded, and tells whether there is one.
    def mark(label)
      text = label.to_s
      text = text.encode("UTF-8", invalid: :replace, undef: :replace) unless text.encoding == Encoding::BINARY
      raise ArgumentError, "a marker needs a label, such as \"after boot\"" if text.empty?

      Native.mark(text.b.tr("\0", " ")).to_i.positive?
    end

    # Calls the block with a Cycle after each collection, until the handle that it gives is cancelled.
    def after_gc(&block)
      raise ArgumentError, "Heapreel.after_gc needs a block" unless block

      Subscription.new(block)
    end

    # The process's resident set size in bytes.
    def memory_usage
      Native.rss or raise Error, "the memory in use cannot be read from /proc/self/statm"
    end
  end
end
