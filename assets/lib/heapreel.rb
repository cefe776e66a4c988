# frozen_string_literal: true

# A process has one recorder. If `heapreel record` has loaded its own, which may be of another release
# than this gem, the library comes from beside that one, unless that folder is gone.
require_relative "heapreel/recorder"
return if defined?(Heapreel::LIBRARY)

library = File.expand_path("../library.rb", Heapreel.const_source_location(:Recorder).first)
File.readable?(library) ? require(library) : require_relative("heapreel/library")
