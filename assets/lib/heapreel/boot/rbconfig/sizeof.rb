# frozen_string_literal: true

# `heapreel record` puts this file in front of the standard library's, and names it in RUBYOPT. A Ruby that
# cannot read it loads the standard one instead, where any name of our own would be a fatal LoadError.
# Any Ruby must be able to parse it.

# The boot folders leave the load path, and the entry points go behind everything else.
ours, others = $LOAD_PATH.partition { |folder| folder.to_s.end_with?("/heapreel/boot", "/heapreel/entries") }
$LOAD_PATH.replace(others + ours.map { |folder| File.join(File.dirname(folder), "entries") }.uniq)

# Ruby loads the command line's -r files before RUBYOPT's, and one of them may have asked for the standard file.
require "rbconfig/sizeof" if caller_locations.any? { |frame| frame.lineno.nonzero? && frame.label !~ /require\z/ }

begin
  require_relative "../../boot"
rescue LoadError
  # The folder is being deleted.
  nil
end
