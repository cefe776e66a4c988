# frozen_string_literal: true

module Heapreel
  # Runs the `heapreel` command, which prepares folders, paints frames and reports. It is private to heapreel.
  module Command
    # The gem's own, or the one that injected these files.
    PATH = [File.expand_path("../../libexec/heapreel", __dir__)].find { |path| File.executable?(path) } ||
           ENV.fetch("HEAPREEL_COMMAND", "heapreel")

    # Gives what the command printed. Wrong usage raises ArgumentError, and another failure Error.
    def self.run(*arguments)
      status, output = Native.run_command(PATH, arguments)
      raise Error, "cannot run the heapreel command (#{status}); install the heapreel gem again" unless output
      # A program that reaps every child, or ignores SIGCHLD, leaves no status: then the words tell.
      return output if status ? status == 0 : output.match?(/^(ready|heapreel: wrote |\{)/) # rubocop:disable Style/NumericPredicate

      message = output.lines(chomp: true).last&.delete_prefix("heapreel: ")
      raise(status == 2 ? ArgumentError : Error, message || "the heapreel command failed with status #{status}")
    end
  end
end
