3.times do
  junk = Array.new(200_000) { |i| "j#{i}" }
  junk.clear
  Process.respond_to?(:warmup) ? Process.warmup : GC.start
  p Array.new(50_000) { |i| [i] }.size
  GC.start
end
