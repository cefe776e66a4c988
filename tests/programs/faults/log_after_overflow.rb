# The machine stack overflows under a log of allocations, and three collections follow.
require "gc_tracer"
require_relative "../overflow"

nested = []
100_000.times { nested = [nested] }
GC.disable
raised = overflow do
  GC::Tracer.start_logging("log", events: %i[start end_mark end_sweep newobj], gc_stat: false, gc_latest_gc_info: false)
  nested.inspect
end
3.times { GC.start } if raised == SystemStackError
Object.new
GC::Tracer.stop_logging
rows = File.foreach("log").map { _1[/\w+/] }
p %w[start end_mark end_sweep].map { rows.count(_1) }, rows.last
