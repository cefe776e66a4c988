# frozen_string_literal: true

# What both gems share. build.rb adds the version, the platform and the files.
Gem::Specification.new do |spec|
  spec.name = "heapreel"
  spec.summary = "Films the Ruby heap"
  spec.description = "Records the heap at every GC event and shows leaks, fragmentation and GC cost. " \
                     "Has the heapreel command, GC callbacks, profilers, and the interface of gc_tracer."
  spec.authors = ["The heapreel authors"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.1"
  spec.bindir = "exe"
end
