# frozen_string_literal: true

# A process has one recorder. If `heapreel record` has loaded its own, which may be of another release
# than this gem, the library comes from beside that one.
require_relative "heapreel/recorder"
require File.expand_path("../library", Heapreel.const_source_location(:Recorder).first)
