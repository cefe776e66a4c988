# frozen_string_literal: true

# `heapreel record` has every Ruby in the command load this file. Any Ruby must be able to parse it,
# and whatever goes wrong here, the program runs on.
begin
  if ENV["HEAPREEL_DIR"]
    library = File.expand_path("../..", __FILE__) # rubocop:disable Style/ExpandPathArguments
    $LOAD_PATH.unshift(library) unless $LOAD_PATH.include?(library)
    engine = defined?(RUBY_ENGINE) ? RUBY_ENGINE : "ruby"
    unless engine == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [3, 1]) >= 0
      raise NotImplementedError, "recording needs CRuby 3.1 or later, and this is #{engine} #{RUBY_VERSION}"
    end

    require File.join(library, "heapreel/recorder")
    Heapreel::Recorder.inject(ENV)
  end
rescue ScriptError, StandardError => e
  $stderr.write("heapreel: #{e.message[/.*/]}; this process is not recorded and runs on\n")
end
