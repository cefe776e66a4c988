# frozen_string_literal: true

module Heapreel
  # Runs the `heapreel` command, which prepares folders and paints frames. It is private to heapreel.
  module Command
    # The gem's own, or the one that injected these files.
    PATH = [File.expand_path("../../libexec/heapreel", __dir__)].find { |path| File.executable?(path) } ||
           ENV.fetch("HEAPREEL_COMMAND", "heapreel")

    class << self
      # Gives what the command printed. Wrong usage raises ArgumentError, and another failure Error.
      def run(*arguments)
        status, output = capture(arguments)
        # A program that reaps every child, or ignores SIGCHLD, leaves no status: then the words tell.
        failed = status.pid.positive? ? !status.success? : !output.match?(/^(\d+$|heapreel: wrote )/)
        raise(status.exitstatus == 2 ? ArgumentError : Error, in_ruby_terms(output, status)) if failed

        output
      rescue SystemCallError => e
        raise Error, "cannot run the heapreel command (#{e.message}); install the heapreel gem again"
      end

      # Keyword arguments as flags: a list is joined with commas, and nil and false are left out.
      def flags(options)
        options.filter_map do |name, value|
          flag = "--#{name.to_s.tr("_", "-")}"
          value == true ? flag : value && "#{flag}=#{Array(value).join(",")}"
        end
      end

      private

      # Unlike `system` and `Process.wait`, this leaves `$?` as it was.
      def capture(arguments)
        uninjected = ENV.keys.grep(/\A(HEAPREEL_|RUBYOPT\z|RUBYLIB\z)/).to_h { |name| [name, nil] }
        IO.pipe do |reader, writer|
          pid = Process.spawn(uninjected, [PATH, "heapreel"], *arguments, in: File::NULL, %i[out err] => writer)
          writer.close
          output = reader.binmode.read.force_encoding("UTF-8").scrub
          [Process::Status.wait(pid), output]
        end
      end

      def in_ruby_terms(output, status)
        message = output.split("\n\n").first or return "the heapreel command failed (#{status})"
        message = message.sub(/\A(heapreel|error): /, "").split.join(" ").sub(" with -o", "")
        message = message.gsub(/(?<= )--(force|sites)\b/, '\1: true')
        message.gsub(/(?<=\A|[ '])--([a-z][a-z-]*)(\[?[ =]<.*?>\]?)?/) { "#{Regexp.last_match(1).tr("-", "_")}:" }
      end
    end
  end
end
