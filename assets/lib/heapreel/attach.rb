# frozen_string_literal: true

# `heapreel attach` runs this on a thread of its own, before it defines anything in the process.

# A Ruby that has only just started is still defining those core methods that are written in Ruby.
sleep 0.01 until GC.respond_to?(:stat) && Ractor.respond_to?(:main) && TracePoint.respond_to?(:new)

raise "a Ractor other than the main one took the order" unless Ractor.current == Ractor.main
raise "it has another copy of the recorder" if Object.const_defined?(:Heapreel) && Heapreel.const_defined?(:Native)
