2.times do
  kept = Array.new(2_000_000) { Object.new }
  peak = GC.stat(:heap_eden_pages)
  kept.clear
  12.times { GC.start }
  p GC.stat(:heap_eden_pages) < peak
end
