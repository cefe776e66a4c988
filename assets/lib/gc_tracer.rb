# frozen_string_literal: true

require_relative "heapreel"
require File.join(Heapreel::LIBRARY, "gc/tracer")
