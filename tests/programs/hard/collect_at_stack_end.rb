# Collects with little more machine stack than the collector itself needs, where an overflow ends the process. It needs
# native/stack_end.c. The Strings are blocks of malloc's for the sweep to free.
def on_fiber(&)
  Array.new(100) { "x" * 5000 }
  Fiber.new(&).resume
end

# A function's first call may go through the loader, which takes much stack.
ample = 64 << 10
# arm64's frames are larger. 17 KiB is just more than Ruby calls nearly full.
least = RUBY_PLATFORM.start_with?("x86_64") ? 2560 : 4096
[false, true].each do |compacting|
  GC.auto_compact = compacting
  [ample, least, 5 << 10, 17 << 10].each { |bytes| p(on_fiber { collect_with(bytes) }) }
end
GC.auto_compact = false
[ample, least].each { |bytes| p(on_fiber { allocate_with(bytes) }, on_fiber { malloc_with(bytes) }) }
