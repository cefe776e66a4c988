# frozen_string_literal: true

# Loads the native recorder. Where it cannot be loaded, it cannot say why either, so that is done here.
begin
  require_relative "heapreel_recorder"
rescue LoadError
  known = File.read(File.join(__dir__, "rubies.txt"))
  unless known.split(", ").include?(RUBY_VERSION[/\d+\.\d+/])
    raise LoadError, "Ruby #{RUBY_VERSION} is not one of those that this heapreel knows (#{known})"
  end
  # Such a Ruby loads only extensions that were compiled with its own headers.
  raise LoadError, "this Ruby #{RUBY_VERSION} is a development build; use a released one" if RUBY_PATCHLEVEL.negative?

  # Only a gem has this file.
  require_relative "glibc" if File.exist?(File.join(__dir__, "glibc.rb"))
  raise
end
