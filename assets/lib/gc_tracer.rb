# frozen_string_literal: true

require_relative "heapreel"
return if defined?(GC::Tracer) && GC::Tracer.const_defined?(:Film, false)

tracer = File.join(Heapreel::LIBRARY, "gc/tracer.rb")
File.readable?(tracer) ? require(tracer) : require_relative("gc/tracer")
