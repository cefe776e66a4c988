# The machine stack overflows under a log of allocations, and three collections follow.
require "gc_tracer"

nested = []
100_000.times { nested = [nested] }
GC.start
GC.disable
GC::Tracer.start_logging("log", events: %i[start end_mark end_sweep newobj], gc_stat: false, gc_latest_gc_info: false)
begin
  nested.inspect
rescue SystemStackError
  3.times { GC.start }
end
Object.new
GC::Tracer.stop_logging
rows = File.foreach("log").map { _1[/\w+/] }
p %w[start end_mark end_sweep].map { rows.count(_1) }, rows.last
