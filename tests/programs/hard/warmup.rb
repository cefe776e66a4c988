3.times do
  junk = Array.new(ENV["HEAPREEL_SOAK"] ? 200_000 : 80_000) { |i| "j#{i}" }
  junk.clear
  Process.warmup
  p Array.new(50_000) { |i| [i] }.size
  GC.start
end
