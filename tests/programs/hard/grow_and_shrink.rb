2.times do
  kept = Array.new(ENV["HEAPREEL_SOAK"] ? 2_000_000 : 400_000) { Object.new }
  peak = GC.stat(:heap_eden_pages)
  kept.clear
  12.times { GC.start }
  abort "the heap did not shrink" unless GC.stat(:heap_eden_pages) < peak
end
