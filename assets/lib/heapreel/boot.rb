# frozen_string_literal: true

# `heapreel record` and `tune` have every Ruby in the command load this file. Any Ruby must be able to
# parse it, and whatever goes wrong here, the program runs on.
engine = defined?(RUBY_ENGINE) ? RUBY_ENGINE : "ruby"
begin
  if ENV["HEAPREEL_DIR"] && engine == "jruby"
    unless ENV["HEAPREEL_PROBES"] || ENV["HEAPREEL_JAVA_PROBES"]
      raise NotImplementedError, "recording the heap needs CRuby, and this is jruby, which has only --probes"
    end

    require_relative "jruby"
  elsif ENV["HEAPREEL_DIR"]
    unless engine == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [3, 1]) >= 0
      raise NotImplementedError, "recording needs CRuby 3.1 or later, and this is #{engine} #{RUBY_VERSION}"
    end

    require_relative "recorder"
    Heapreel::Recorder.inject(ENV)
  elsif ENV["HEAPREEL_MEASURE"] && engine == "ruby" && GC.respond_to?(:total_time)
    require_relative "measure"
  end
rescue ScriptError, StandardError, NoMemoryError => e
  begin
    line = "heapreel: #{e.message.b[/.*/]}; this process is not recorded and runs on\n"
    # A write to a file at its size limit would end the process with SIGXFSZ.
    file = engine == "ruby" && $stderr.is_a?(IO) && $stderr.stat.file?
    $stderr.write(line) unless file && $stderr.stat.size + line.bytesize > Process.getrlimit(:FSIZE).first
  rescue StandardError
    # Standard error is closed, or nobody reads it.
    nil
  end
end
