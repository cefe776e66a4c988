# Uses each part of the recorder, and goes on if it has stopped. Afterwards the VM must be as it was.
require "heapreel"
require "gc_tracer"
require "profiler/allocations"
require "profiler/gc"
require "profiler/memory"

def unless_stopped
  yield
rescue Heapreel::Error
  nil
end

$watched = [] # rubocop:disable Style/GlobalVars
profilers = [GC, MemoryProfiler, AllocationProfiler]
unless_stopped { profilers.each(&:enable_profiling) }
handle = unless_stopped { Heapreel.after_gc(&:marked_by_class) }
unless_stopped { GC::Tracer.start_logging("log") }
kept = Array.new(300) { |number| Class.new.new.tap { eval("proc { #{number} }", binding, __FILE__, __LINE__) } } # rubocop:disable Security/Eval
require "shellwords"
GC.compact
unless_stopped { ObjectSpace.count_classes }
profilers.each { |profiler| unless_stopped { profiler.disable_profiling } }
handle&.cancel
unless_stopped { Heapreel.record("inner-#{Process.pid}", frames: false, holders: true) { GC.start } }
p [kept.size, GC.enable, untrace_var(:$watched), Heapreel.recording?]
