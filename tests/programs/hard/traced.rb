require "objspace"

kept = []
ObjectSpace.trace_object_allocations do
  # As the tracer's table grows, it sets off collections from inside its hook.
  700_000.times { kept << Object.new }
  p File.basename(ObjectSpace.allocation_sourcefile(kept.last))
end
ObjectSpace.trace_object_allocations_clear
kept.clear
3.times { GC.start }
