require "objspace"

kept = []
ObjectSpace.trace_object_allocations do
  # The tracer copies each new path, and long ones set off collections from inside its hook.
  12_000.times { |i| kept << instance_eval("[]", "#{"long/" * 600}#{i}.rb") }
  p File.basename(ObjectSpace.allocation_sourcefile(kept.last))
end
ObjectSpace.trace_object_allocations_clear
kept.clear
3.times { GC.start }
